"""What a model can call. A tool is a model of its arguments, and its docstring is what the model reads."""
