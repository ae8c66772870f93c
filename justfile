set positional-arguments

import "images/images.just"

# List the recipes
default:
    @just --list

# Run the unit and end-to-end tests, or those whose name holds a word
test *args:
    cargo test --workspace "$@"

# Test the alerts with promtool, which must be installed
alerts:
    cargo test --workspace --test e2e chart::alerts -- --ignored

# Check formatting and lints
lint:
    cargo fmt --all --check
    cargo clippy --workspace --all-targets -- -D warnings
    cargo clippy --workspace --test parity --test interop --test smoke -- -D warnings

# Format the code
fmt:
    cargo fmt --all

# Install and upgrade add-ons on a local hub and a simulated fleet
demo *args:
    cargo demo "$@"

# Run the end-to-end tests on the CRDs in DIR/crds, and compare with DIR/fixtures/recorded
parity dir:
    OCM_REFERENCE_DIR={{ quote(canonicalize(join(invocation_directory(), dir))) }} \
        cargo test --workspace --no-fail-fast --test e2e --test parity

# Run our controllers with upstream's real controllers and agents, which are in DIR
interop dir:
    cargo test --workspace --test interop -- {{ quote(canonicalize(join(invocation_directory(), dir))) }}

# Measure a scenario on a fresh local hub; `just bench --help` lists them
bench *args:
    cargo run --release --package ocm-e2e --bin bench -- "$@"

# Install the packaged chart and the images on a one-node cluster, as root
smoke: images
    cargo test --workspace --test smoke
