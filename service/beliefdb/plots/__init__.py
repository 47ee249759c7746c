"""Draw figures. Each `draw_*` function draws on a `Canvas`, and `canvas.render_figure` encodes the result."""
