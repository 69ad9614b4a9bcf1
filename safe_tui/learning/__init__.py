"""Networks, local training and heads. The only package that imports torch or scikit-learn."""
