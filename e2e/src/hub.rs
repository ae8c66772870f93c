//! A real etcd and kube-apiserver on loopback.

use std::fs::{self, Permissions};
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpSocket, TcpStream};

use crate::rights::Rights;
use crate::{Api, Crds, Process, assets, audit, csr, pki};

/// Where controllers have their ServiceAccounts and Leases.
pub const CONTROLLER_NAMESPACE: &str = "ocm-controllers";
/// Where upstream's hub components run.
pub const OCM_NAMESPACE: &str = "open-cluster-management-hub";

/// The address of the `kubernetes` Service, at which pods look for the API server.
pub const API_SERVICE_ADDRESS: &str = "10.0.0.1";

const APISERVER_FLAGS: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.0.0.0/24",
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--client-ca-file=ca.crt",
    "--token-auth-file=tokens.csv",
    "--service-account-issuer=local-hub",
    "--service-account-key-file=accounts.pub",
    "--service-account-signing-key-file=accounts.key",
    "--authorization-mode=RBAC",
    "--audit-policy-file=audit-policy.yaml",
    "--audit-log-path=audit.log",
    "--audit-log-maxsize=100000",
    // OpenShift has this on, and it asks more of a controller's role.
    "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
];

/// These only save time.
const SHORTCUTS: &[&str] = &[
    "--disable-admission-plugins=ServiceAccount,ValidatingAdmissionPolicy,ResourceQuota,LimitRanger,Priority,\
     PodSecurity,RuntimeClass,DefaultStorageClass,DefaultIngressClass,PersistentVolumeClaimResize",
    "--runtime-config=autoscaling/v1=false,autoscaling/v2=false,node.k8s.io/v1=false,storage.k8s.io/v1=false,\
     flowcontrol.apiserver.k8s.io/v1=false",
    "--enable-priority-and-fairness=false",
    "--profiling=false",
];

const CONTROLLER_MANAGER_FLAGS: &[&str] = &[
    "--kubeconfig=kubeconfig",
    "--controllers=garbagecollector,csrsigning",
    "--cluster-signing-cert-file=ca.crt",
    "--cluster-signing-key-file=ca.key",
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=-1",
];

/// A running hub. It dereferences to its administrator's [`Api`], and stops when dropped.
pub struct Hub {
    api: Api,
    // Fields drop in this order: clients, servers, then their files.
    controller_manager: Option<Process>,
    apiserver: Process,
    etcd: Process,
    site: Site,
    pub(crate) print_logs: bool,
    pub(crate) rights: Rights,
}

#[must_use]
pub struct HubBuilder {
    crds: Crds,
    controller_manager: bool,
    shortcuts: &'static [&'static str],
    apiserver_args: Vec<String>,
    print_logs: bool,
}

impl HubBuilder {
    pub fn crds(self, crds: Crds) -> Self {
        Self { crds, ..self }
    }

    /// No OCM CRDs until [`Api::install_ocm_crds`] is called.
    pub fn without_crds(self) -> Self {
        self.crds(Crds::None)
    }

    /// Also runs kube-controller-manager's garbage collector and CSR signer.
    pub fn controller_manager(self) -> Self {
        Self {
            controller_manager: true,
            ..self
        }
    }

    /// Keeps the APIs and admission plugins that only pods need.
    pub fn for_pods(self) -> Self {
        Self {
            shortcuts: &[],
            ..self
        }
    }

    pub fn apiserver_arg(mut self, arg: impl Into<String>) -> Self {
        self.apiserver_args.push(arg.into());
        self
    }

    /// By default a controller prints the end of its log when dropped, which the test runner shows
    /// only for a failed test.
    pub fn without_printing_logs(self) -> Self {
        Self {
            print_logs: false,
            ..self
        }
    }

    pub async fn start(self) -> Result<Hub> {
        let shortcuts = self.shortcuts.iter().map(ToString::to_string);
        let site = Site::new(shortcuts.chain(self.apiserver_args).collect())?;
        let api = site.connect(json!({"token": site.admin_token})).await?;
        let etcd = site.start_etcd().await?;
        let apiserver = site.start_apiserver(&api).await?;

        api.ensure_namespace(CONTROLLER_NAMESPACE).await?;
        api.ensure_namespace(OCM_NAMESPACE).await?;
        api.apply_yaml(csr::KLUSTERLET_RBAC).await?;
        api.install_crds(self.crds.definitions()?).await?;

        // After the CRDs, since the garbage collector looks for new kinds only every 30 seconds.
        let controller_manager = match self.controller_manager {
            true => Some(
                site.spawn_asset("kube-controller-manager", CONTROLLER_MANAGER_FLAGS)
                    .await?,
            ),
            false => None,
        };
        Ok(Hub {
            api,
            controller_manager,
            apiserver,
            etcd,
            site,
            print_logs: self.print_logs,
            rights: Rights::default(),
        })
    }
}

impl Hub {
    /// A hub that serves OCM's kinds.
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    pub fn builder() -> HubBuilder {
        HubBuilder {
            crds: Crds::from_env(),
            controller_manager: false,
            shortcuts: SHORTCUTS,
            apiserver_args: Vec::new(),
            print_logs: true,
        }
    }

    /// A private folder that goes with the hub.
    pub fn folder(&self) -> &Path {
        self.site.folder.path()
    }

    /// Replaces `destination` by a folder of every program's log, which outlives the hub.
    pub fn keep_logs(&self, destination: &Path) -> Result<()> {
        if destination.exists() {
            fs::remove_dir_all(destination)?;
        }
        fs::create_dir_all(destination)?;
        for entry in fs::read_dir(self.folder())? {
            let entry = entry?;
            if entry.path().extension().is_some_and(|end| end == "log") {
                fs::copy(entry.path(), destination.join(entry.file_name()))?;
            }
        }
        Ok(())
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join("kubeconfig")
    }

    pub fn url(&self) -> String {
        self.site.url()
    }

    /// etcd, kube-apiserver and, if it runs, kube-controller-manager.
    pub fn servers(&self) -> impl Iterator<Item = &Process> {
        [&self.etcd, &self.apiserver]
            .into_iter()
            .chain(&self.controller_manager)
    }

    /// Connects with a client certificate and its key, both in PEM.
    pub async fn as_certificate(&self, certificate: &str, key: &str) -> Result<Api> {
        let user = json!({
            "client-certificate-data": BASE64_STANDARD.encode(certificate),
            "client-key-data": BASE64_STANDARD.encode(key),
        });
        self.site.connect(user).await
    }

    /// Writes a kubeconfig that holds a bearer token.
    pub fn write_kubeconfig(&self, name: &str, token: &str, namespace: &str) -> Result<PathBuf> {
        let path = self.site.new_file(name, "kubeconfig");
        fs::write(
            &path,
            self.site
                .kubeconfig(json!({"token": token}), namespace)
                .to_string(),
        )?;
        Ok(path)
    }

    /// Runs any program, with its log in the hub's folder.
    pub fn spawn(&self, name: &str, command: Command) -> Result<Process> {
        Process::spawn(name, command, self.site.new_file(name, "log"))
    }

    /// `kill -9`. Clients are refused until [`Hub::restart_apiserver`].
    pub fn kill_apiserver(&self) -> Result<()> {
        self.apiserver.kill()
    }

    /// Kills the API server if it runs, and starts another at the same address.
    pub async fn restart_apiserver(&mut self) -> Result<()> {
        self.kill_apiserver()?;
        self.ensure_nothing_forbidden()?;
        self.apiserver = self.site.start_apiserver(&self.api).await?;
        self.excuse_forbidden()
    }
}

impl Deref for Hub {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// The files and ports that the servers run on.
struct Site {
    folder: TempDir,
    files: AtomicUsize,
    admin_token: String,
    apiserver_args: Vec<String>,
    apiserver_port: Port,
    etcd_port: Port,
    etcd_peer_port: Port,
}

impl Site {
    fn new(apiserver_args: Vec<String>) -> Result<Self> {
        let site = Self {
            folder: tempfile::Builder::new()
                .prefix("ocm-hub-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir()?,
            files: AtomicUsize::new(0),
            admin_token: pki::random_token()?,
            apiserver_args,
            apiserver_port: Port::reserve()?,
            etcd_port: Port::reserve()?,
            etcd_peer_port: Port::reserve()?,
        };
        let folder = site.folder.path();
        pki::write_keys(folder)?;
        fs::write(
            folder.join("tokens.csv"),
            format!("{},admin,admin,system:masters\n", site.admin_token),
        )?;
        fs::write(folder.join("audit-policy.yaml"), audit::POLICY)?;
        fs::write(
            folder.join("kubeconfig"),
            site.kubeconfig(json!({"token": site.admin_token}), "default")
                .to_string(),
        )?;
        Ok(site)
    }

    fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.apiserver_port.number)
    }

    fn new_file(&self, name: &str, extension: &str) -> PathBuf {
        let number = self.files.fetch_add(1, Ordering::Relaxed);
        self.folder
            .path()
            .join(format!("{name}.{number}.{extension}"))
    }

    fn kubeconfig(&self, user: Value, namespace: &str) -> Value {
        let ca = self.folder.path().join("ca.crt");
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local-hub",
            "contexts": [{"name": "local-hub", "context": {"cluster": "local-hub", "user": "user", "namespace": namespace}}],
            "clusters": [{"name": "local-hub", "cluster": {"server": self.url(), "certificate-authority": ca}}],
            "users": [{"name": "user", "user": user}],
        })
    }

    async fn connect(&self, user: Value) -> Result<Api> {
        Api::connect(serde_json::from_value(self.kubeconfig(user, "default"))?).await
    }

    async fn spawn_asset(&self, name: &str, args: &[impl AsRef<str>]) -> Result<Process> {
        let mut command = Command::new(assets::program(name).await?);
        // Go's collector otherwise takes about a third of these servers' time.
        command
            .args(args.iter().map(AsRef::as_ref))
            .current_dir(self.folder.path())
            .env_clear()
            .envs([("GOGC", "400"), ("GOMEMLIMIT", "4GiB")]);
        Process::spawn(name, command, self.new_file(name, "log"))
    }

    async fn start_etcd(&self) -> Result<Process> {
        let (clients, peers) = (self.etcd_port.http_url(), self.etcd_peer_port.http_url());
        let args = [
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8000000000",
            // A lone member waits out one election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
            &format!("--initial-advertise-peer-urls={peers}"),
            &format!("--initial-cluster=default={peers}"),
        ];
        let etcd = self.spawn_asset("etcd", &args).await?;
        let address = (Ipv4Addr::LOCALHOST, self.etcd_port.number);
        etcd.wait_until("listens", async || Ok(TcpStream::connect(address).await?))
            .await?;
        Ok(etcd)
    }

    async fn start_apiserver(&self, api: &Api) -> Result<Process> {
        let addresses = [
            format!("--etcd-servers={}", self.etcd_port.http_url()),
            format!("--secure-port={}", self.apiserver_port.number),
        ];
        let mut args = APISERVER_FLAGS.to_vec();
        args.extend(
            addresses
                .iter()
                .chain(&self.apiserver_args)
                .map(String::as_str),
        );
        let apiserver = self.spawn_asset("kube-apiserver", &args).await?;
        apiserver
            .wait_until("is ready", async || {
                Ok(api
                    .client()
                    .request_text(http::Request::get("/readyz").body(Vec::new())?)
                    .await?)
            })
            .await?;
        Ok(apiserver)
    }
}

/// A loopback port that is ours for as long as this lives. The socket is bound but never listens:
/// the kernel hands the port to nobody else, yet a server that is told its number can bind it too.
pub(crate) struct Port {
    pub(crate) number: u16,
    _socket: TcpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket
            .bind((Ipv4Addr::LOCALHOST, 0).into())
            .context("reserving a loopback port")?;
        Ok(Self {
            number: socket.local_addr()?.port(),
            _socket: socket,
        })
    }

    fn http_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.number)
    }
}
