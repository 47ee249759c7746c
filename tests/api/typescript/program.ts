// Uses the generated types as an application would. It prints its results as one line of JSON.
import createClient from "openapi-fetch";
import type { paths } from "./schema.d.ts";

declare const process: { argv: string[] };

const client = createClient<paths>({ baseUrl: process.argv[2] });

for (const name of ["a", "b"]) {
  await client.POST("/v1/beliefs", { body: { name, family: "beta_binomial", prior: { alpha: 2, beta: 10 } } });
}
const observed = await client.POST("/v1/beliefs/{name}/observations", {
  params: { path: { name: "b" } },
  body: { successes: 8, trials: 20 },
});
await client.POST("/v1/observations", { body: { batches: [{ belief: "a", values: [0, 0, 0] }] } });

const { data: belief } = await client.GET("/v1/beliefs/{name}", { params: { path: { name: "b" } } });
// alpha is a number in a beta posterior, and a table in a Dirichlet one.
const alpha: number | Record<string, number> | undefined = belief?.posterior.alpha;
const trials: number | undefined = belief?.totals.trials;
await client.POST("/v1/beliefs/{name}/what-if", {
  params: { path: { name: "b" } },
  body: { priors: ["flat"], batch: { successes: 1, trials: 2 } },
});

const { data: comparison } = await client.POST("/v1/comparisons", { body: { beliefs: ["a", "b"] } });
const probabilityBest: number | null | undefined = comparison?.results[1].probability_best;

// @ts-expect-error: a field of the wrong type must not compile.
const { error } = await client.POST("/v1/comparisons", { body: { beliefs: "a" } });

const observedAlpha = observed.data?.posterior.alpha;
console.log(JSON.stringify({ observedAlpha, alpha, trials, probabilityBest, code: error?.code }));
