from hypothesis import HealthCheck, settings

# The same examples on every run, and no deadline: the first call of a leaf compiles it.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
