# Turns each line into a C string. An escaped question mark cannot start a trigraph.
s/[\\"?]/\\&/g
s/.*/"&\\n"/
