//! Carries images from buildah's store to the node, with no registry.

use std::fs;
use std::path::Path;

use ocm_e2e::prelude::*;

use crate::output_of;

pub const CONTROLLERS: [&str; 6] = [
    "ocm-clusterrole",
    "ocm-clusterset",
    "ocm-addon-lifecycle",
    "ocm-template-addon",
    "ocm-status-addon",
    "ocm-addon-strategy",
];
/// Holds a pod's namespaces open.
pub const SANDBOX: &str = "localhost/ocm-smoke-sandbox:1";

pub fn image(controller: &str) -> String {
    format!("localhost/{controller}:{}", env!("CARGO_PKG_VERSION"))
}

/// Fills `folder` with one archive for each image.
pub async fn export(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    build_sandbox().await?;
    let images = CONTROLLERS.map(image).into_iter().chain([SANDBOX.into()]);
    for (number, image) in images.enumerate() {
        let archive = format!("docker-archive:{}/{number}.tar:{image}", folder.display());
        output_of("buildah", &["push", &image, &archive]).await?;
    }
    output_of("buildah", &["rmi", SANDBOX]).await.map(drop)
}

async fn build_sandbox() -> Result<()> {
    let context = tempfile::tempdir()?;
    let path = |file| context.path().join(file).display().to_string();
    fs::write(
        path("pause.c"),
        "#include <unistd.h>\nint main(void) { for (;;) pause(); }\n",
    )?;
    fs::write(
        path("Containerfile"),
        "FROM scratch\nCOPY pause /\nENTRYPOINT [\"/pause\"]\n",
    )?;
    output_of("cc", &["-static", "-o", &path("pause"), &path("pause.c")]).await?;
    output_of("buildah", &["build", "--tag", SANDBOX, &path("")])
        .await
        .map(drop)
}
