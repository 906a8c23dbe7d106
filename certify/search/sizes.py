"""The numbers of variables at which the search changes its approach. Each is the most for which its remark holds."""

SMALL_SIZE = 4  # Subdivision is quick, cells can cover a region, and Newton's method from many seeds misses little.
LEMMA_SIZE = 6  # Subdividing an ellipsoid gives more than it costs.
SUBDIVIDED_SIZE = 8  # Subdividing a set, or filling it with cells, has some hope.
SAMPLED_SIZE = 16  # Sampled Jacobians are a fair guide to a whole set.
MATRIX_SIZE = 128  # Exact matrix arithmetic is affordable, and so are constants and methods that nobody asked about.
LARGE_SIZE = 256  # The landscape and an enclosed path do not yet take seconds for their first steps.
LOCATED_SIZE = 400  # Enclosing a solution is worth its cost even where no theorem needs it.
LYAPUNOV_SIZE = 700  # A norm's matrix does not swell the certificate. This one counts the method's memory too.
DENSE_SIZE = 2000  # A Jacobian can be formed.
