//! Gives each installed operator an AddonStrategy, and keeps its `available` true to life.

mod operators;
mod plan;

use ocm_core::{ApiError, Client, ObjectKey, Queue, Record, Runtime, Store};

pub use self::operators::Operators;
use self::{operators::Operator, plan::Definition};
use crate::api::{AddonStrategy, CrdName};

pub fn start(
    runtime: &Runtime,
    operators: Operators,
    crds: &Store<CrdName>,
    strategies: Store<AddonStrategy>,
) {
    let queue = Queue::new("addonstrategies");
    queue.add_all(operators.matching(|_| true));
    crds.on_change({
        let (queue, operators) = (queue.clone(), operators.clone());
        move |change| queue.add_all(operators.matching(|it| it.group == change.latest.group()))
    });
    strategies.on_change({
        let queue = queue.clone();
        move |change| queue.add_all(operators.matching(|it| it.strategy() == change.latest.key()))
    });

    let (crds, client) = (crds.clone(), runtime.hub().client().clone());
    runtime.reconcile(&queue, move |operator: Operator| {
        let (crds, client, strategies) = (crds.clone(), client.clone(), strategies.clone());
        async move {
            let version = served_version(&client, &crds, &operator).await?;
            let strategy = strategies.get(&operator.strategy())?;
            let write = plan::plan(&operator, version.as_deref(), strategy.as_deref());
            Ok(write.into_iter().collect())
        }
    });
}

/// A CRD's name gives its group but not its kind, so those of the group are read one at a time.
async fn served_version(
    client: &Client,
    crds: &Store<CrdName>,
    operator: &Operator,
) -> Result<Option<String>, ApiError> {
    let in_group = crds.all().into_iter().flatten();
    let in_group = in_group.filter(|crd| crd.group() == operator.group);
    let mut keys: Vec<ObjectKey> = in_group.map(|crd| crd.key()).collect();
    let singular = operator.kind.to_lowercase();
    keys.sort_by_key(|key| !key.name.starts_with(&singular));
    for key in keys {
        let definition: Option<Definition> = client.get_of(&CrdName::KIND, &key).await?;
        if let Some(version) = definition.and_then(|crd| crd.version_of(&operator.kind)) {
            return Ok(Some(version));
        }
    }
    Ok(None)
}
