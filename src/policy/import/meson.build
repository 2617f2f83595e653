policy_sources += files(
)
