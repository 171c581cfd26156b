"""The cells of a table: `sizing` lays a grid over each arena, and `fill` counting-sorts boxes into it."""
