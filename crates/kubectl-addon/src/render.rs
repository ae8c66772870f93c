//! `kubectl addon render`: a hub made of files, with one cluster on it.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use ocm_addon_lifecycle::{configs, definition::LIFECYCLE_ANNOTATION};
use ocm_agent::{AddOnKind, agent::Agent};
use ocm_core::{
    ObjectKey, Text, Timestamp,
    api::{
        addon::ManagedClusterAddOn,
        config::ConfigId,
        decision::PLACEMENT_LABEL,
        kinds::{self, ADDON_DEPLOYMENT_CONFIG, ADDON_TEMPLATE},
        labels::is_dns_label,
        management::ClusterManagementAddOn,
    },
};
use ocm_documents::{implied_definition, to_v1alpha1};
use serde_json::{Value, json};

use crate::{
    changes, defaults,
    diff::named_configs,
    forecast::Outlook,
    hub::Target,
    input::{Files, Input, Inputs},
    output::{self, Format},
    snapshot::{Snapshot, parse},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    choice: Choice,
    /// How to print the works
    #[arg(short = 'o', long = "output", default_value = "yaml")]
    format: Format,
}

#[derive(clap::Args, Default)]
struct Choice {
    /// The cluster to render for [default: the ManagedCluster in the files, else cluster1]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The Placement that selects the cluster [default: the first that the add-on lists]
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    placement: Option<String>,
}

#[derive(Debug, Default)]
struct Rendered {
    works: Vec<Value>,
    warnings: BTreeSet<String>,
}

pub fn run(target: &Target, args: &Args) -> Result<()> {
    let inputs = args
        .files
        .read(target.namespace.as_deref().unwrap_or("default"))?;
    let Rendered { works, warnings } = render(&inputs, &args.choice)?;
    warnings.into_iter().for_each(output::warn);
    let text = match args.format {
        Format::Json => {
            Format::Json.encode(&json!({"apiVersion": "v1", "kind": "List", "items": works}))?
        }
        Format::Yaml => works
            .iter()
            .map(output::yaml)
            .collect::<Result<Vec<_>>>()?
            .join("---\n"),
    };
    Ok(output::print(&text)?)
}

fn render(inputs: &Inputs, choice: &Choice) -> Result<Rendered> {
    let (mut hub, mut rendered) = (Snapshot::default(), Rendered::default());
    for input in &inputs.used {
        let mut object = input.object.clone();
        let stored = to_v1alpha1(&mut object).and_then(|()| {
            defaults::apply(&input.kind, &mut object);
            hub.put(&input.kind, &object)
        });
        stored.with_context(|| input.to_string())?;
    }
    let cluster = add_cluster(&mut hub, inputs, choice)?;
    add_missing_definitions(&mut hub, inputs)?;

    let mut used = Vec::new();
    for cma in hub.definitions.all() {
        let cma = install(
            &mut hub,
            ClusterManagementAddOn::clone(&*cma?),
            &cluster,
            choice,
        )?;
        let name = &cma.metadata.name;
        let forecast = Outlook::new(&hub, &cma, Timestamp::now()).of(&cluster)?;
        let problem = changes::problem(&forecast);
        let (Some(addon), Some(delivery)) = (forecast.after, forecast.delivery) else {
            rendered
                .warnings
                .insert(format!("{name} is not a template add-on, and is left out"));
            continue;
        };
        let configs = addon
            .status
            .config_references
            .iter()
            .filter_map(|at| at.desired_id());
        let configs = Vec::from_iter(configs);
        let is_missing = |id: &&ConfigId| configs::is_hashed_here(id) && hub.revision(id).is_none();
        if let Some(id) = configs.iter().find(is_missing) {
            bail!(
                "add-on {name} uses {} {}, which is not in the files; add it with -f",
                id.resource,
                id.key()
            );
        }
        ensure!(
            configs.iter().any(|id| id.kind().is(&ADDON_TEMPLATE)),
            "add-on {name} names no AddOnTemplate; give its addontemplates a default config"
        );
        if let Some(problem) = problem {
            bail!(inputs.locate(&problem));
        }
        let agent = delivery.agent?;
        let undefined = agent.undefined_variables.iter().map(changes::undefined);
        rendered
            .warnings
            .extend(undefined.map(|warning| format!("{name}: {warning}")));
        let config = inputs
            .of(ADDON_DEPLOYMENT_CONFIG)
            .find(|at| configs.contains(&id_of(at)));
        if let Some(config) = config {
            rendered
                .warnings
                .extend(accidental_move(&mut hub, config, &delivery.seen, &agent)?);
        }
        rendered.works.extend(
            delivery
                .works
                .into_values()
                .filter_map(|at| at.after)
                .map(without_owner),
        );
        used.extend(configs);
    }
    ensure!(!used.is_empty(), "the files hold no template add-on");

    let configs = inputs
        .of(ADDON_TEMPLATE)
        .chain(inputs.of(ADDON_DEPLOYMENT_CONFIG));
    let unused = configs.filter(|config| !used.contains(&id_of(config)));
    (rendered.warnings).extend(unused.map(|config| format!("{config} is not used for {cluster}")));
    Ok(rendered)
}

fn id_of(config: &Input) -> ConfigId {
    ConfigId::new((&config.kind).into(), config.key.clone())
}

fn add_cluster(hub: &mut Snapshot, inputs: &Inputs, choice: &Choice) -> Result<Text> {
    let mut named = BTreeSet::from_iter(
        inputs
            .of(kinds::MANAGED_CLUSTER)
            .map(|at| at.key.name.clone()),
    );
    if named.is_empty() {
        named.extend(
            inputs
                .of(kinds::MANAGED_CLUSTER_ADDON)
                .map(|at| at.key.namespace.clone()),
        );
    }
    ensure!(
        choice.cluster.is_some() || named.len() <= 1,
        "the files are about several clusters; choose one with --cluster"
    );
    let name = choice
        .cluster
        .as_deref()
        .map(Text::from)
        .or(named.pop_first());
    let name = name.unwrap_or_else(|| "cluster1".into());
    ensure!(is_dns_label(&name), "{name:?} is not the name of a cluster");
    if hub.cluster(&name)?.is_none() {
        hub.put(
            &kinds::MANAGED_CLUSTER,
            &json!({"metadata": {"name": name}}),
        )?;
    }
    Ok(name)
}

/// A template that comes alone is rendered with the files' only AddOnDeploymentConfig, if any.
fn add_missing_definitions(hub: &mut Snapshot, inputs: &Inputs) -> Result<()> {
    let definitions = hub.definitions.all();
    let named = definitions
        .iter()
        .flatten()
        .flat_map(|cma| named_configs(cma, hub));
    let named = BTreeSet::from_iter(named);
    let unnamed = |kind| {
        inputs
            .of(kind)
            .filter(|config| !named.contains(&id_of(config)))
    };
    for template in unnamed(ADDON_TEMPLATE) {
        let addon = template.object["spec"]["addonName"]
            .as_str()
            .filter(|at| !at.is_empty());
        let addon = addon.with_context(|| format!("{template}: no text in spec.addonName"))?;
        if hub.definitions.contains(&ObjectKey::cluster_scoped(addon)) {
            continue;
        }
        let mut cma = implied_definition(addon, &template.key.name);
        if let [config] = Vec::from_iter(unnamed(ADDON_DEPLOYMENT_CONFIG))[..] {
            cma["spec"]["supportedConfigs"][1]["defaultConfig"] = json!(config.key);
        }
        hub.put(&kinds::CLUSTER_MANAGEMENT_ADDON, &cma)?;
    }
    Ok(())
}

/// Has the chosen Placement, and no other, select the cluster; or enables the add-on as by hand.
fn install(
    hub: &mut Snapshot,
    mut cma: ClusterManagementAddOn,
    cluster: &Text,
    choice: &Choice,
) -> Result<ClusterManagementAddOn> {
    // Whoever installs it, it is rendered the same.
    cma.metadata
        .annotations
        .retain(|key| key != LIFECYCLE_ANNOTATION);
    let (name, strategy) = (&cma.metadata.name, &mut cma.spec.install_strategy);
    if let Some(wanted) = choice.placement.as_ref().filter(|_| !strategy.is_manual()) {
        (strategy.placements).retain(|at| at.name == **wanted || at.key().to_string() == *wanted);
        ensure!(
            !strategy.placements.is_empty(),
            "add-on {name} lists no Placement {wanted}"
        );
    }
    strategy.placements.truncate(1);
    match strategy
        .placements
        .first()
        .filter(|_| !strategy.is_manual())
    {
        Some(placement) => {
            let mut metadata = json!(placement.key());
            metadata["labels"][PLACEMENT_LABEL] = json!(placement.name);
            let status =
                json!({"numberOfSelectedClusters": 1, "decisions": [{"clusterName": cluster}]});
            let both = json!({"metadata": metadata, "status": status});
            hub.placements.put(parse(&both)?);
            hub.decisions.put(parse(&both)?);
        }
        None => {
            strategy.r#type = Text::default();
            let key = ObjectKey::new(cluster, name);
            if !hub.addons.contains(&key) {
                let mut addon = json!({"metadata": key, "spec": {}});
                defaults::apply(&kinds::MANAGED_CLUSTER_ADDON, &mut addon);
                hub.addons.put(parse::<ManagedClusterAddOn>(&addon)?);
            }
        }
    }
    hub.definitions.put(cma.clone());
    Ok(cma)
}

/// A config that leaves `agentInstallNamespace` out gets the CRD's default, and moves the agent.
fn accidental_move(
    hub: &mut Snapshot,
    config: &Input,
    seen: &ocm_agent::plan::Observed,
    agent: &Agent,
) -> Result<Option<String>> {
    let mut object = config.object.clone();
    let is_defaulted =
        object["spec"].is_object() && object["spec"]["agentInstallNamespace"].is_null();
    let Some(install) = seen.install().filter(|_| is_defaulted) else {
        return Ok(None);
    };
    hub.put(&config.kind, &object)?;
    let unmoved = hub.renderer.render(&install).map(|agent| agent.namespace);
    defaults::apply(&config.kind, &mut object);
    hub.put(&config.kind, &object)?;
    Ok(unmoved
        .ok()
        .filter(|own| *own != agent.namespace)
        .map(|own| {
            format!(
                "{config} moves the agent from namespace {own} to {}, the default of \
             spec.agentInstallNamespace; set that to \"\" to leave it where it is",
                agent.namespace
            )
        }))
}

/// Only a hub knows the owner's uid.
fn without_owner(mut work: Value) -> Value {
    json_patch::merge(&mut work, &json!({"metadata": {"ownerReferences": null}}));
    work
}
