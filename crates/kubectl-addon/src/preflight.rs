//! `kubectl addon preflight`: a diff with no files, and what the chart must grant.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use ocm_addon_lifecycle::{records::ServiceAccount, summary, token};
use ocm_agent::{
    Served,
    agent::{Credential, Permission},
    binding::{Holder, holder},
    needs_shared_binding,
    plan::permissions::{self, Grant},
};
use ocm_core::{
    Client, ObjectKey, Record, Scope, Store, Text, Timestamp, Write,
    api::{
        kinds,
        management::ClusterManagementAddOn,
        rbac::{Role, RoleBinding, RoleRef},
    },
};
use ocm_template_addon::render::entitlements;
use serde::Serialize;
use serde_json::json;

use crate::{
    changes::{AddOnChanges, Detail, ObjectChange, Pair, Patches, Report, anonymous, print_change},
    diff::named_configs,
    forecast::{Forecast, Outlook},
    hub::Target,
    output::{self, Format, Output, PLAIN, Page, STRONG},
    snapshot::{Snapshot, list},
};

#[derive(clap::Args)]
pub struct Args {
    /// Print only the Helm values, as a file for `helm install -f`
    #[arg(long)]
    helm_values: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Takeover {
    #[serde(flatten)]
    report: Report,
    /// The statuses of ClusterManagementAddOns.
    definitions: Vec<Arc<ObjectChange>>,
    /// To token accounts, and to bindings that are no single cluster's; each with its number.
    other_writes: BTreeMap<String, usize>,
    helm_values: Values,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Values {
    template_addon: Grants,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Grants {
    bindable_roles: BTreeSet<BindableRole>,
    signers: BTreeSet<Text>,
    #[serde(rename = "signingCAs")]
    signing_cas: BTreeSet<ObjectKey>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
enum BindableRole {
    ClusterRole(Text),
    Role(ObjectKey),
}

/// Returns whether a takeover would write anything.
pub async fn run(target: &Target, args: &Args) -> Result<bool> {
    let (client, hub) = (target.connect().await?, Snapshot::default());
    let progress = output::spinner("Reading the hub");
    let mut takeover = Takeover::default();
    if args.helm_values {
        hub.list_fleet(&client).await?;
        let format = args.output.format.unwrap_or(Format::Yaml);
        drop(progress);
        output::print(&format.encode(&Values::of(&hub))?)?;
        return Ok(false);
    }

    let (tokens, now) = (Tokens::default(), Timestamp::now());
    tokio::try_join!(hub.list_all(&client), tokens.list(&client))?;
    progress.set_message("Rendering");
    for cma in hub.definitions.all() {
        takeover.add_addon(&hub, &*cma?, now);
    }
    takeover.add_writes(tokens.writes(&hub, now)?);
    takeover.add_writes(revocations(&hub)?);
    takeover.helm_values = Values::of(&hub);
    drop(progress);

    let values = output::yaml(&takeover.helm_values)?;
    output::print(
        &args
            .output
            .show(&takeover, |takeover, page| takeover.print(&values, page))?,
    )?;
    Ok(takeover.report.differs() || takeover.definitions.len() + takeover.other_writes.len() > 0)
}

impl Takeover {
    fn add_addon(&mut self, hub: &Snapshot, cma: &ClusterManagementAddOn, now: Timestamp) {
        let (name, outlook) = (&cma.metadata.name, Outlook::new(hub, cma, now));
        let shared = hub.bindings_by_holder.get(&Holder::Fleet(name.clone()));
        let mut shared = Vec::from_iter(shared.into_iter().flatten().map(|at| (at, false)));
        let each = |_: &Text, forecast: Option<&Forecast>| {
            for (binding, is_needed) in &mut shared {
                *is_needed |= forecast.is_none_or(|forecast| match &forecast.delivery {
                    Some(at) => needs_shared_binding(&hub.renderer, &at.seen, &Grant::of(binding)),
                    None => forecast.after.is_some(),
                });
            }
        };
        (self.report.addons).push(AddOnChanges::of(&outlook, Detail::Everything, each));
        let retired = shared
            .iter()
            .filter_map(|(at, needed)| permissions::retire(at, *needed));
        self.add_writes(retired.map(|write| (Text::default(), write)));

        let tallies = &outlook.at_once.decision.tallies;
        let plan = summary::plan(cma, tallies, &|id| hub.revision(id), now);
        let statuses = plan
            .writes
            .iter()
            .filter_map(Write::body)
            .filter_map(|body| {
                let (title, after) = (format!("ClusterManagementAddOn {name}"), &body["status"]);
                Pair::on_hub(
                    title,
                    Some(json!({"status": cma.status})),
                    Some(json!({"status": after})),
                )
            });
        (self.definitions).extend(statuses.map(|pair| Patches::default().describe(pair, "")));
    }

    /// Each with the cluster that it is for, if any.
    fn add_writes(&mut self, writes: impl IntoIterator<Item = (Text, Write)>) {
        for (cluster, write) in writes {
            let key = anonymous(&write.key.to_string(), &cluster);
            let what = format!("{} {} {key}", write.action.verb(), write.kind.kind);
            *self.other_writes.entry(what).or_default() += 1;
        }
    }

    fn print(&self, values: &str, page: &mut Page) {
        self.definitions
            .iter()
            .for_each(|change| print_change(change, page));
        self.report.print(page);
        if !self.other_writes.is_empty() {
            page.gap();
            page.line(STRONG, "Other writes:");
        }
        for (what, number) in &self.other_writes {
            page.line(PLAIN, format!("  {number} × {what}"));
        }
        page.gap();
        page.line(STRONG, "The Helm values that these add-ons need:");
        values.lines().for_each(|line| page.line(PLAIN, line));
    }
}

impl Values {
    fn of(hub: &Snapshot) -> Self {
        let mut grants = Grants::default();
        for cma in hub.definitions.all().into_iter().flatten() {
            // Clusters that wait their turn still run the templates applied last.
            let applied = (cma.status.install_progressions.iter())
                .flat_map(|progression| &progression.config_references)
                .filter_map(|at| {
                    Some(at.last_applied_config.as_ref()?.id(&at.group, &at.resource))
                });
            let templates = (named_configs(&cma, hub).into_iter().chain(applied))
                .filter(|id| id.kind().is(&kinds::ADDON_TEMPLATE))
                .filter_map(|id| hub.renderer.templates.store.get(&id.key()).ok()?);
            for template in templates {
                let agent = entitlements(&template, &cma.metadata.name);
                (grants.bindable_roles)
                    .extend(agent.permissions.into_iter().filter_map(BindableRole::of));
                for credential in agent.registrations {
                    if let Credential::CustomSigner(signer) = credential {
                        let namespace = signer.ca_namespace.unwrap_or_default();
                        grants
                            .signing_cas
                            .insert(ObjectKey::new(namespace, signer.ca_name));
                        grants.signers.insert(signer.signer_name);
                    }
                }
            }
        }
        Self {
            template_addon: grants,
        }
    }
}

impl BindableRole {
    fn of(permission: Permission) -> Option<Self> {
        match permission {
            Permission::SingleNamespace { namespace, role }
                if role == RoleRef::role(&role.name) =>
            {
                Some(Self::Role(ObjectKey::new(namespace, role.name)))
            }
            Permission::SingleNamespace { role, .. } | Permission::CurrentCluster(role) => {
                Some(Self::ClusterRole(role.name))
            }
            Permission::OwnRole { .. } | Permission::Malformed(_) => None,
        }
    }
}

/// Of the bindings whose add-on is gone.
fn revocations(hub: &Snapshot) -> Result<Vec<(Text, Write)>> {
    let mut gone = BTreeSet::new();
    for binding in hub.bindings.all().into_iter().flatten() {
        if let Some(Holder::Install(key)) = holder(&binding, Served::Any) {
            gone.extend((!hub.addons.contains(&key)).then_some(key));
        }
    }
    let mut writes = Vec::new();
    for key in gone {
        let revoked = permissions::revoke(&key, &hub.access(key.clone())?);
        writes.extend(
            revoked
                .into_iter()
                .map(|write| (key.namespace.clone(), write)),
        );
    }
    Ok(writes)
}

/// The objects of agents that reach the hub with a token.
#[derive(Default)]
struct Tokens {
    accounts: Store<ServiceAccount>,
    roles: Store<Role>,
    bindings: Store<RoleBinding>,
}

impl Tokens {
    async fn list(&self, client: &Client) -> Result<()> {
        let scope = || Scope::all().with_label_value(token::LABEL, "true");
        tokio::try_join!(
            list(client, &self.accounts, scope()),
            list(client, &self.roles, scope()),
            list(client, &self.bindings, scope()),
        )
        .map(drop)
    }

    fn writes(&self, hub: &Snapshot, now: Timestamp) -> Result<Vec<(Text, Write)>> {
        let addons = hub.addons.all().into_iter().flatten();
        let mut keys =
            BTreeSet::from_iter(addons.filter(|at| token::concerns(at)).map(|at| at.key()));
        for (held, suffix) in [
            (self.accounts.keys(), token::ACCOUNT_SUFFIX),
            (self.roles.keys(), token::ROLE_SUFFIX),
            (self.bindings.keys(), token::ROLE_SUFFIX),
        ] {
            let addon =
                |at: &ObjectKey| Some(ObjectKey::new(&at.namespace, at.name.strip_suffix(suffix)?));
            keys.extend(held.iter().filter_map(addon));
        }
        let mut writes = Vec::new();
        for key in &keys {
            let of_role = token::key_with(key, token::ROLE_SUFFIX);
            let (role, binding) = (self.roles.get(&of_role)?, self.bindings.get(&of_role)?);
            let account = self
                .accounts
                .get(&token::key_with(key, token::ACCOUNT_SUFFIX))?;
            let (addon, cluster) = (hub.addons.get(key)?, hub.cluster(&key.namespace)?);
            let seen = token::Observed {
                key,
                addon: addon.as_deref(),
                cluster_is_terminating: cluster.is_some_and(|at| at.metadata.is_deleting()),
                account: account.as_deref(),
                role: role.as_deref(),
                binding: binding.as_deref(),
            };
            writes.extend(
                token::plan(&seen, now)
                    .into_iter()
                    .map(|at| (key.namespace.clone(), at)),
            );
        }
        Ok(writes)
    }
}
