packages:
  - nightly
  - rules
