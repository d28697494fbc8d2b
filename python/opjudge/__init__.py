"""Write kernels in Python for opjudge to judge."""
