//! The hub side of KubeStellar's status add-on. The agent is KubeStellar's own image.

mod flags;
mod go;
mod hashes;
mod render;
mod work_status;

use ocm_agent::{
    AddOnKind, Configs, Install, Served, Unready, Watches,
    agent::Agent,
    choice::{Selections, chosen},
    deliver,
    deployment_config::{DeploymentConfig, Settings},
    reference,
};
use ocm_core::{
    Runtime,
    api::{config::ConfigKind, kinds::ADDON_DEPLOYMENT_CONFIG},
};

pub use crate::flags::Flags;
use crate::render::{Renderer, entitlements};

const ADDON: &str = "addon-status";

pub fn start(runtime: &Runtime, flags: Flags) -> anyhow::Result<()> {
    let watches = Watches::start(runtime, Served::Only(ADDON));
    let status_addon = StatusAddOn {
        renderer: Renderer::new(&flags),
        configs: Configs::watch(runtime, &watches),
        selections: Selections::watch(runtime, &watches),
    };
    hashes::start(runtime, &watches, &status_addon.configs.store);
    deliver(runtime, watches, status_addon);
    Ok(())
}

struct StatusAddOn {
    renderer: Renderer,
    configs: Configs<DeploymentConfig>,
    selections: Selections,
}

impl AddOnKind for StatusAddOn {
    fn supported_configs(&self) -> Vec<ConfigKind> {
        vec![ConfigKind::from(&ADDON_DEPLOYMENT_CONFIG)]
    }

    /// An agent rendered before its config is referenced would be rolled again a moment later.
    fn ready(&self, install: &Install) -> Result<(), Unready> {
        let selects = self.selections.of(install.addon.cluster());
        if reference::<DeploymentConfig>(install.addon).is_none()
            && let Some(config) = chosen(install, &ADDON_DEPLOYMENT_CONFIG, &selects).first()
        {
            return Err(Unready::Waiting(format!(
                "the add-on manager has not referenced AddOnDeploymentConfig {} yet",
                config.key()
            )));
        }
        self.configs.check(install.addon)
    }

    fn render(&self, install: &Install) -> Result<Agent, String> {
        let config = self.configs.get(install)?;
        let settings = Settings::of(config.as_deref()).map_err(|error| error.to_string())?;
        Ok(self.renderer.render(install.addon, settings))
    }

    fn entitled(&self, _: &Install) -> Option<Agent> {
        Some(entitlements())
    }
}
