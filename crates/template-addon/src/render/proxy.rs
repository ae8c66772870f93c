//! A config's proxy settings, and the CA bundle that goes with them.

use std::{collections::BTreeSet, sync::Arc};

use ocm_agent::{
    deployment_config::{Proxy, Settings},
    manifest::Manifest,
};
use ocm_core::api::addon::DEFAULT_INSTALL_NAMESPACE;
use serde_json::{Value, json};

use super::draft::pod_spec;

pub fn environment(proxy: &Proxy) -> impl Iterator<Item = (&'static str, &str)> {
    let ca_path = mounts_ca(proxy).then_some("/managed/proxy-ca/ca-bundle.crt");
    [
        ("HTTP_PROXY", proxy.http_proxy.as_str()),
        ("http_proxy", &proxy.http_proxy),
        ("HTTPS_PROXY", &proxy.https_proxy),
        ("https_proxy", &proxy.https_proxy),
        ("NO_PROXY", &proxy.no_proxy),
        ("no_proxy", &proxy.no_proxy),
        ("CA_BUNDLE_FILE_PATH", ca_path.unwrap_or_default()),
    ]
    .into_iter()
    .filter(|(_, value)| !value.is_empty())
}

/// The mount and the volume of the CA bundle.
pub fn ca_volume(addon: &str, proxy: &Proxy) -> Option<(Value, Value)> {
    const NAME: &str = "proxy-ca-bundle";
    mounts_ca(proxy).then(|| {
        (
            json!({"name": NAME, "mountPath": "/managed/proxy-ca"}),
            json!({"name": NAME, "configMap": {"name": config_map_name(addon)}}),
        )
    })
}

/// The bundle's ConfigMap, once in each namespace that mounts it.
pub fn ca_bundles<'a>(
    addon: &str,
    settings: &'a Settings,
    manifests: &[Arc<Manifest>],
) -> impl Iterator<Item = Manifest> + use<'a> {
    let (name, bundle) = (config_map_name(addon), &settings.proxy.ca_bundle);
    let mut namespaces = BTreeSet::new();
    if !bundle.is_empty() {
        let users = manifests.iter().filter(|manifest| mounts(manifest, &name));
        namespaces.extend(users.map(|manifest| manifest.id().namespace.clone()));
        namespaces.remove("");
        // An agent may still read it through the API.
        if namespaces.is_empty() {
            let namespace = settings.namespace.as_deref();
            namespaces.insert(namespace.unwrap_or(DEFAULT_INSTALL_NAMESPACE).into());
        }
    }
    namespaces.into_iter().map(move |namespace| {
        Manifest::new(json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": namespace, "name": name},
            "data": {"ca-bundle.crt": bundle},
        }))
    })
}

fn mounts_ca(proxy: &Proxy) -> bool {
    let addresses = [&proxy.http_proxy, &proxy.https_proxy, &proxy.no_proxy];
    !proxy.ca_bundle.is_empty() && addresses.iter().any(|address| !address.is_empty())
}

fn config_map_name(addon: &str) -> String {
    format!("{addon}-proxy-ca")
}

fn mounts(manifest: &Manifest, config_map: &str) -> bool {
    let pod = pod_spec(manifest.id()).and_then(|at| manifest.content().pointer(at));
    let volumes = pod.and_then(|pod| pod["volumes"].as_array());
    (volumes.into_iter().flatten()).any(|volume| volume["configMap"]["name"] == config_map)
}
