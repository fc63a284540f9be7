"""Python to C++. `pipeline` runs the stages, each of which has a file:

source      finds a function's syntax tree
check       refuses syntax that is not supported, and lists the function's variables
infer       builds typed statements (`ir`), again and again until types and bounds settle
liveness    removes unused assignments, and finds what each place in the unit still needs
lower       cuts the statements into start, step and finish
emit        prints the C++

`infer` works through `statements`, `loops`, `expressions`, `closures` and `reductions`, which take the syntax
apart, and `arithmetic`, `comparisons`, `conversions`, `library` and `arrays`, which know what Python does
with values.
"""
