//! Upstream's add-on manager and our controllers take turns.

use std::collections::BTreeMap;

use ocm_e2e::prelude::*;
use ocm_e2e::{ADDON_LABEL, ADDON_MANAGER, Upstream};

use crate::addon::{
    BOTH, DEPLOYMENT, INSTALLED_BY_UPSTREAM, INSTALLED_BY_US, secret_keys, workload_key,
};
use crate::stack::Stack;

/// Upstream finds an add-on that it has never seen, and installs one itself. We write nothing.
pub async fn stand_by(stack: &Stack<'_>) -> Result<Upstream> {
    let pods = Snapshot::deployments(stack, INSTALLED_BY_US).await?;
    let credentials = Snapshot::credentials(stack, INSTALLED_BY_US).await?;
    let start = stack.hub.mark()?;
    let manager = start_manager(stack).await?;
    stack.roll_out(INSTALLED_BY_UPSTREAM, 1).await?;
    stack.ensure_signed(INSTALLED_BY_UPSTREAM).await?;
    stack.settle().await?;

    let writes = stack.our_requests_since(start)?.writes();
    ensure!(writes.is_empty(), "we wrote while standing by:\n{writes}");
    pods.ensure_equals(&Snapshot::deployments(stack, INSTALLED_BY_US).await?)?;

    // From v1.3 upstream drops this group from our subjects, and so has the agents enrol again.
    let key = format!("{}/{INSTALLED_BY_US}", stack.clusters[0].name);
    let addon = stack.hub.get(ADDON, &key).await?;
    let groups = items(&addon["status"]["registrations"][0]["subject"]["groups"]);
    if groups.contains(&json!("system:authenticated")) {
        credentials.ensure_equals(&Snapshot::credentials(stack, INSTALLED_BY_US).await?)?;
    } else {
        println!("  upstream changed the subjects to {}", json!(groups));
        stack.ensure_signed(INSTALLED_BY_US).await?;
    }
    Ok(manager)
}

pub async fn take_over(stack: &Stack<'_>, manager: Upstream) -> Result<()> {
    let before = Snapshot::everything(stack).await?;
    let preflight = stack.hub.plugin(&["preflight", "-o", "json"]).await?;
    let start = stack.hub.mark()?;
    manager.terminate().await?;
    stack.wait_standby(false).await?;
    for addon in BOTH {
        stack.ensure_confined(addon).await?;
    }
    stack.settle().await?;
    before.ensure_equals(&Snapshot::everything(stack).await?)?;

    // Upstream binds every cluster's agent in every cluster's namespace, and before v1.3 it words a
    // rollout's progress differently.
    let writes = stack.our_requests_since(start)?.writes();
    let installs = BOTH.len() * stack.clusters.len();
    ensure!(
        writes.except(ROLE_BINDING).except(CMA).is_empty()
            && writes.on(ROLE_BINDING).len() <= installs
            && writes.on(CMA).len() <= BOTH.len(),
        "taking over took more writes than it needs:\n{writes}"
    );
    let narrowed = writes.on(ROLE_BINDING).len();
    let foreseen = preflight.json(1)?;
    let total = |count: &str| -> Option<u64> {
        let addons = items(&foreseen["addons"]).iter();
        addons.map(|addon| addon[count].as_u64()).sum()
    };
    ensure!(
        (total("updates"), total("restarts")) == (Some(narrowed as u64), Some(0)),
        "preflight foresaw {foreseen:#}\nbut we wrote:\n{writes}"
    );
    println!("  {narrowed} RoleBindings narrowed");
    Ok(())
}

/// Leaves us in charge again, for the next step.
pub async fn hand_back(stack: &Stack<'_>) -> Result<()> {
    let before = Snapshot::everything(stack).await?;
    let start = stack.hub.mark()?;
    let manager = start_manager(stack).await?;
    // Widening the bindings again is the sign that it has been over each add-on.
    eventually("upstream has rewritten its RoleBindings", async || {
        let writes = stack.hub.requests_since(start)?.by(ADDON_MANAGER).writes();
        let bindings = writes.on(ROLE_BINDING);
        ensure!(bindings.len() >= BOTH.len(), "it wrote:\n{writes}");
        Ok(())
    })
    .await?;
    stack.settle().await?;
    before.ensure_equals(&Snapshot::everything(stack).await?)?;
    let writes = stack.our_requests_since(start)?.writes();
    ensure!(writes.is_empty(), "we wrote while standing by:\n{writes}");

    manager.terminate().await?;
    stack.wait_standby(false).await?;
    stack.settle().await?;
    Ok(())
}

async fn start_manager(stack: &Stack<'_>) -> Result<Upstream> {
    let folder = &stack.release.folder;
    let manager = stack.hub.upstream_addon_manager(folder, &[]).await?;
    stack.wait_standby(true).await?;
    Ok(manager)
}

/// What must not change, by name. It holds versions and uids as well as content, so that a change
/// shows even if it was undone.
pub struct Snapshot(BTreeMap<String, Value>);

impl Snapshot {
    pub async fn credentials(stack: &Stack<'_>, addon: &str) -> Result<Self> {
        let mut seen = BTreeMap::new();
        for cluster in &stack.clusters {
            let key = format!("{}/{addon}", cluster.name);
            let status = &stack.hub.get(ADDON, &key).await?["status"];
            for field in ["registrations", "namespace"] {
                seen.insert(format!("status.{field} of {key}"), status[field].clone());
            }
            for key in secret_keys(addon) {
                let secret = cluster.server.get(SECRET, &key).await?;
                let version = secret["metadata"]["resourceVersion"].clone();
                seen.insert(format!("Secret {key} on {}", cluster.name), version);
            }
        }
        Ok(Self(seen))
    }

    async fn deployments(stack: &Stack<'_>, addon: &str) -> Result<Self> {
        let mut seen = BTreeMap::new();
        for cluster in &stack.clusters {
            let deployment = cluster.server.get(DEPLOYMENT, &workload_key(addon)).await?;
            let name = format!("Deployment {addon} on {}", cluster.name);
            seen.insert(name, versioned_spec(&deployment));
        }
        Ok(Self(seen))
    }

    async fn everything(stack: &Stack<'_>) -> Result<Self> {
        let mut seen = BTreeMap::new();
        for addon in BOTH {
            seen.extend(Self::credentials(stack, addon).await?.0);
            seen.extend(Self::deployments(stack, addon).await?.0);
            let selector = format!("{ADDON_LABEL}={addon}");
            let works = stack.hub.list_labelled(WORK, &selector).await?;
            ensure!(works.len() == stack.clusters.len(), "works: {works:?}");
            for work in works {
                let name = format!("ManifestWork {}", key_of(&work));
                seen.insert(name, versioned_spec(&work));
            }
        }
        Ok(Self(seen))
    }

    pub fn ensure_equals(&self, later: &Self) -> Result<()> {
        for (name, was) in &self.0 {
            let is = later.0.get(name).unwrap_or(&Value::Null);
            ensure!(was == is, "{name} was\n  {was}\nand is\n  {is}");
        }
        Ok(())
    }
}

fn versioned_spec(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!({"uid": metadata["uid"], "generation": metadata["generation"], "spec": object["spec"]})
}
