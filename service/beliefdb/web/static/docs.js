const { documentUrl } = document.querySelector("#viewer").dataset;
SwaggerUIBundle({ url: documentUrl, dom_id: "#viewer", validatorUrl: null, tryItOutEnabled: true });

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const applyColorScheme = () => document.documentElement.classList.toggle("dark-mode", darkScheme.matches);
darkScheme.addEventListener("change", applyColorScheme);
applyColorScheme();
