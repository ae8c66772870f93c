//! The programs that a hub is made of: from `KUBEBUILDER_ASSETS`, else once from conda-forge.

use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest;
use indicatif::{ProgressBar, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use reqwest::Url;
use tokio::task::spawn_blocking;

struct Package {
    archive: &'static str,
    sha256: &'static str,
    programs: &'static [&'static str],
}

/// conda-forge's builds for linux-64.
const PACKAGES: &[Package] = &[
    Package {
        archive: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd"],
    },
    Package {
        archive: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &[
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
        ],
    },
    Package {
        archive: "kubernetes-node-1.34.3-h6950dcc_0.conda",
        sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        programs: &["kubelet"],
    },
    Package {
        archive: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
    Package {
        archive: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
    },
    Package {
        archive: "prometheus-2.34.0-ha8f183a_0.tar.bz2",
        sha256: "8fa3d0b91d722c2e98ce9f74f497f9e5a7134f60cd9454766a84bd887b948954",
        programs: &["prometheus"],
    },
];

/// The path of one of the packages' programs, which is downloaded if need be.
pub async fn program(name: &str) -> Result<PathBuf> {
    if let Some(folder) = folder_in("KUBEBUILDER_ASSETS") {
        ensure!(
            folder.is_dir(),
            "KUBEBUILDER_ASSETS is {}, which is not a folder",
            folder.display()
        );
        if folder.join(name).is_file() {
            return Ok(folder.join(name).canonicalize()?);
        }
    }
    let mend = || format!("getting {name}; or set KUBEBUILDER_ASSETS to a folder that holds it");
    download(name).await.with_context(mend)
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

async fn download(name: &str) -> Result<PathBuf> {
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "downloads are pinned for x86-64 Linux only"
    );
    let package = PACKAGES
        .iter()
        .find(|package| package.programs.contains(&name))
        .context("no package holds it")?;
    let cache = folder_in("XDG_CACHE_HOME")
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME is set")?
        .join("ocm-controllers");
    let channel = Channel::from_name(
        "conda-forge",
        &ChannelConfig::default_with_root_dir(cache.clone()),
    );
    package
        .install(name, channel.platform_url(Subdir::Linux64), &cache)
        .await
}

impl Package {
    /// A program appears under its final name only once it is whole and verified.
    async fn install(&self, program: &str, channel: Url, cache: &Path) -> Result<PathBuf> {
        let home = cache.join(self.archive);
        let path = home.join(program);
        if path.is_file() {
            return Ok(path);
        }
        fs::create_dir_all(&home).with_context(|| format!("creating {}", home.display()))?;
        let lock = File::create(home.join("lock"))?;
        let _lock = spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        if path.is_file() {
            return Ok(path);
        }

        // One fixed name, so that what an interrupted run left does not pile up.
        let partial = home.join("partial");
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        let (archive, unpacked) = (partial.join(self.archive), partial.join("unpacked"));
        let bar = ProgressBar::no_length()
            .with_style(ProgressStyle::with_template(
                "{msg} {wide_bar} {bytes}/{total_bytes}",
            )?)
            .with_message(format!("Downloading {}", self.archive));
        if bar.is_hidden() {
            eprintln!("{}", bar.message());
        }
        self.fetch(channel.join(self.archive)?, &archive, &bar)
            .await?;

        bar.set_message(format!("Unpacking {}", self.archive));
        let programs = unpacked.join("bin");
        spawn_blocking(move || rattler_package_streaming::fs::extract(&archive, &unpacked))
            .await??;
        for program in self.programs {
            fs::rename(programs.join(program), home.join(program))?;
        }
        fs::remove_dir_all(&partial)?;
        bar.finish_and_clear();
        Ok(path)
    }

    async fn fetch(&self, url: Url, destination: &Path, bar: &ProgressBar) -> Result<()> {
        let client = reqwest::Client::builder()
            .read_timeout(Duration::from_secs(60))
            .build()?;
        let mut response = client.get(url).send().await?.error_for_status()?;
        if let Some(length) = response.content_length() {
            bar.set_length(length);
        }
        let mut file = File::create(destination)?;
        let mut hash = digest::Context::new(&digest::SHA256);
        while let Some(chunk) = response.chunk().await? {
            file.write_all(&chunk)?;
            hash.update(&chunk);
            bar.inc(chunk.len() as u64);
        }
        let found = hex::encode(hash.finish());
        ensure!(
            found == self.sha256,
            "{} has SHA-256 {found}, not the pinned {}",
            self.archive,
            self.sha256
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_download_with_the_wrong_checksum_is_not_installed() -> Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let channel = format!("http://{}/", listener.local_addr()?).parse()?;
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await?;
            ensure!(stream.read(&mut [0; 4096]).await? > 0);
            Ok(stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nwrong")
                .await?)
        });
        let cache = tempfile::tempdir()?;
        let home = cache.path().join(PACKAGES[0].archive);
        fs::create_dir_all(home.join("partial/left-by-an-interrupted-run"))?;

        let error = PACKAGES[0]
            .install("etcd", channel, cache.path())
            .await
            .unwrap_err();
        assert!(error.to_string().contains("not the pinned"), "{error:#}");
        assert!(!home.join("etcd").exists());
        Ok(())
    }
}
