# The recipes that make images. The justfile at the top imports them.

controllers := "ocm-clusterrole ocm-clusterset ocm-addon-lifecycle ocm-template-addon ocm-status-addon ocm-addon-strategy"
version := `sed -n 's/^appVersion: //p' charts/ocm-controllers/Chart.yaml`
tag := env("TAG", version)
engine := env("CONTAINER_ENGINE", `command -v buildah || command -v podman || echo docker`)

# Build each controller's image, as localhost/NAME:TAG
images:
    #!/bin/sh
    set -eu
    # Naming the target keeps the flag from build scripts and macros, which cannot be static.
    target=$(rustc --print host-tuple)
    case $target in *-linux-*) ;; *) echo "Images can only be built on Linux." >&2; exit 1 ;; esac
    RUSTFLAGS="-C target-feature=+crt-static" \
        cargo build --release --locked --target "$target" --workspace --exclude ocm-e2e \
        --bin 'ocm-*'
    context=$(mktemp -d)
    trap 'rm -rf "$context"' EXIT
    install -m 644 LICENSE "$context"
    for name in {{ controllers }}; do
        install -m 755 "${CARGO_TARGET_DIR:-target}/$target/release/$name" "$context/controller"
        {{ quote(engine) }} build --file images/Containerfile --tag "localhost/$name:"{{ quote(tag) }} \
            --build-arg NAME="$name" --build-arg VERSION={{ version }} \
            --build-arg REVISION="$(git rev-parse HEAD)" "$context"
    done

# Build the images and publish them as REGISTRY/NAME:TAG
push registry: images
    #!/bin/sh
    set -eu
    for name in {{ controllers }}; do
        image=$name:{{ quote(tag) }}
        {{ quote(engine) }} tag "localhost/$image" "${1%/}/$image"
        {{ quote(engine) }} push "${1%/}/$image"
    done
