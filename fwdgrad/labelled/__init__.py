"""Arrays that come with labels, a mask or a class: pandas, xarray, and subclasses of ``ndarray``.

Their Python code is followed like any other. What is here takes them apart where they go into an
operator or come out of it, and defines pandas's compiled kernels. We never import either package first.
"""
