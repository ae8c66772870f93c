//! Keeps the `default` and `global` cluster sets, default membership, and set and binding status.

mod api;
mod builtin;
mod census;
mod plan;
mod selector;

use std::sync::Arc;

use ocm_core::{NoFlags, ObjectKey, Queue, Record, Runtime, Scope, Store, Text, TextMap};
use parking_lot::Mutex;

use crate::{
    api::{Binding, Cluster, ClusterSet},
    builtin::Builtin,
    census::Census,
    selector::Selector,
};

pub fn start(runtime: &Runtime, _: NoFlags) -> anyhow::Result<()> {
    // Status, which changes all day, neither reaches us nor counts as a change.
    let clusters = runtime
        .watch(Scope::all().metadata_only())
        .trimmed(|cluster: &mut Cluster| cluster.metadata.annotations = TextMap::default());
    let sets = runtime.watch(Scope::all());
    keep_sets(runtime, &sets, &clusters);
    keep_bindings(runtime, sets);
    keep_default_membership(runtime, clusters);
    Ok(())
}

fn keep_sets(runtime: &Runtime, sets: &Store<ClusterSet>, clusters: &Store<Cluster>) {
    let queue = Queue::<Text>::new("clustersets");
    queue.add_all(Builtin::ALL.map(|set| set.name.into()));
    let census = Arc::<Mutex<Census>>::default();

    clusters.on_change({
        let (queue, census) = (queue.clone(), census.clone());
        move |change| {
            let [old, new] = [change.old, change.new].map(|held| Some(&held?.metadata.labels));
            queue.add_all(census.lock().relabel(old, new));
        }
    });
    sets.on_change({
        let (queue, census) = (queue.clone(), census.clone());
        move |change| {
            let name = &change.latest.metadata.name;
            if change.new.is_none() {
                census.lock().forget(name);
            }
            if change.new.is_some() || Builtin::named(name).is_some() {
                queue.add(name.clone());
            } else {
                queue.remove(name);
            }
        }
    });

    let (sets, clusters) = (sets.clone(), clusters.clone());
    runtime.plan(&queue, move |name, now| {
        let count_fleet = |selector: &Selector| {
            let fleet = clusters.all().into_iter().flatten();
            fleet
                .filter(|cluster| selector.matches(&cluster.metadata.labels))
                .count()
        };
        let members = |selector| census.lock().members(name, selector, count_fleet);
        let set = sets.get(&ObjectKey::cluster_scoped(name))?;
        Ok(plan::set(name, set.as_deref(), members, now))
    });
}

fn keep_bindings(runtime: &Runtime, sets: Store<ClusterSet>) {
    let queue = Queue::new("clustersetbindings");
    let bindings = runtime.watch::<Binding>(Scope::all());
    let by_set = bindings.index(|binding| [binding.spec.cluster_set.clone()]);

    bindings.on_change({
        let queue = queue.clone();
        move |change| match change.new {
            Some(binding) => queue.add(binding.key()),
            None => queue.remove(&change.latest.key()),
        }
    });
    sets.on_change({
        let queue = queue.clone();
        move |change| {
            if change.old.is_none() || change.new.is_none() {
                queue.add_all(by_set.keys(&change.latest.metadata.name));
            }
        }
    });

    runtime.plan(&queue, move |key, now| {
        let write = bindings.get(key)?.and_then(|binding| {
            let set = ObjectKey::cluster_scoped(&binding.spec.cluster_set);
            plan::binding(&binding, sets.contains(&set), now)
        });
        Ok(write.into_iter().collect())
    });
}

fn keep_default_membership(runtime: &Runtime, clusters: Store<Cluster>) {
    let queue = Queue::new("clusterlabels");
    clusters.on_change({
        let queue = queue.clone();
        move |change| match change.new {
            Some(cluster) if plan::needs_set(cluster) => queue.add(cluster.key()),
            _ => queue.remove(&change.latest.key()),
        }
    });
    runtime.plan(&queue, move |key, _now| {
        let write = clusters
            .get(key)?
            .and_then(|cluster| plan::cluster(&cluster));
        Ok(write.into_iter().collect())
    });
}
