//! Renders AddOnTemplates and delivers them to managed clusters.

pub mod facts;
mod limits;
pub mod render;
mod tags;
pub mod template;

use ocm_agent::{
    AddOnKind, Configs, Install, Served, Unready, Watches,
    agent::Agent,
    choice::{Selections, chosen, was_rolled_out},
    deliver,
    deployment_config::DeploymentConfig,
    reference,
};
use ocm_core::{
    Event, NoFlags, Runtime,
    api::{
        addon::ManagedClusterAddOn,
        config::{ConfigId, ConfigKind},
        kinds::{ADDON_DEPLOYMENT_CONFIG, ADDON_TEMPLATE},
        management::ClusterManagementAddOn,
    },
};

use crate::{
    facts::FactCache,
    render::{Inputs, entitlements, render},
    template::Template,
};

pub fn start(runtime: &Runtime, _: NoFlags) -> anyhow::Result<()> {
    runtime.stand_by_for_upstream();
    let watches = Watches::start(runtime, Served::Any);
    let templates = Configs::watch(runtime, &watches);
    let kind = TemplateAddOns {
        facts: FactCache::follow(runtime, &watches, &templates.store),
        templates,
        configs: Configs::watch(runtime, &watches),
        selections: Selections::watch(runtime, &watches),
    };
    deliver(runtime, watches, kind);
    Ok(())
}

pub struct TemplateAddOns {
    pub templates: Configs<Template>,
    pub configs: Configs<DeploymentConfig>,
    pub selections: Selections,
    pub facts: FactCache,
}

impl AddOnKind for TemplateAddOns {
    fn supported_configs(&self) -> Vec<ConfigKind> {
        vec![(&ADDON_DEPLOYMENT_CONFIG).into(), (&ADDON_TEMPLATE).into()]
    }

    /// An add-on outlives its definition until its hooks have run.
    fn serves(
        &self,
        addon: &ManagedClusterAddOn,
        definition: Option<&ClusterManagementAddOn>,
    ) -> bool {
        let is_template = |kind: &ConfigKind| kind.is(&ADDON_TEMPLATE);
        reference::<Template>(addon).is_some()
            || match definition {
                Some(definition) => (definition.spec.supported_configs.iter())
                    .any(|supported| is_template(&supported.kind())),
                None => addon.status.supported_configs.iter().any(is_template),
            }
    }

    fn ready(&self, install: &Install) -> Result<(), Unready> {
        let chosen = chosen(
            install,
            &ADDON_TEMPLATE,
            &self.selections.of(install.addon.cluster()),
        );
        if referenced_among(&chosen, install).is_none() {
            let why = "the add-on's status does not reference the template chosen for it yet";
            return Err(Unready::Waiting(why.to_owned()));
        }
        self.templates.check(install.addon)?;
        self.configs.check(install.addon)?;
        if let Ok(Some(template)) = self.templates.get(install) {
            (self.facts.get(&template.spec, install.cluster)).map_err(Unready::Waiting)?;
        }
        Ok(())
    }

    fn render(&self, install: &Install) -> Result<Agent, String> {
        let template = self.templates.get(install)?;
        let template = template.ok_or("the add-on references no AddOnTemplate")?;
        let config = self.configs.get(install)?;
        let facts = self.facts.get(&template.spec, install.cluster)?;
        let inputs = Inputs {
            addon: install.addon,
            cluster: install.cluster,
            facts: &facts,
            config: config.as_deref(),
            injected_namespace: install.injected_namespace.map(|name| name.as_str()),
        };
        render(&template, &inputs).map_err(|error| error.to_string())
    }

    /// A cluster that waits its turn keeps the credentials of its earlier template, if the hub has
    /// a record of that. Otherwise it has those of the template that it is going to get.
    fn entitled(&self, install: &Install) -> Option<Agent> {
        let selects = self.selections.of(install.addon.cluster());
        let template = reference::<Template>(install.addon)
            .filter(|version| was_rolled_out(version, install, &selects))
            .and_then(|version| self.templates.version(version))
            .or_else(|| {
                let chosen = chosen(install, &ADDON_TEMPLATE, &selects);
                let id = referenced_among(&chosen, install).or(chosen.first())?;
                self.templates.store.get(&id.key()).ok()?
            })?;
        Some(entitlements(&template, install.addon.addon()))
    }

    fn warnings(&self, install: &Install, agent: &Agent) -> Vec<Event> {
        let template = self.templates.get(install).ok().flatten();
        let warning = template.filter(|_| !agent.undefined_variables.is_empty()).map(|template| {
            let names: Vec<_> = agent.undefined_variables.iter().map(|at| at.as_str()).collect();
            let message = format!(
                "Rendered as empty: {}. Set them in an AddOnDeploymentConfig's customizedVariables",
                names.join(", ")
            );
            Event::warning(&*template, "UndefinedVariables", message)
        });
        Vec::from_iter(warning)
    }
}

fn referenced_among<'a>(templates: &'a [ConfigId], install: &Install) -> Option<&'a ConfigId> {
    let referenced = reference::<Template>(install.addon)?;
    templates.iter().find(|id| id.name == referenced.name)
}
