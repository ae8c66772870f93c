//! Simulated klusterlets for every cluster on a hub.

mod work;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, Object};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::kind::{self, Kind};
use crate::watch::{Key, RETRY_DELAY};
use crate::{Api, Csr, FiledCsr, KUBE_CLIENT_SIGNER, eventually, items};
use work::WorkSpec;

/// Requests in flight. One cluster's requests all take the same lane, so they stay in order.
const LANES: usize = 8;

/// How a cluster answers its ManifestWorks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Behaviour {
    /// Everything is applied, workloads are ready, and Jobs and Pods succeed.
    #[default]
    Healthy,
    /// Nothing is written, as if the cluster were offline.
    Silent,
    /// Everything is applied, but no Deployment or DaemonSet has a ready pod.
    NotReady,
    /// `Applied` and `Available` are false.
    ApplyFails,
    /// Healthy, but Jobs and Pods keep running.
    HookRuns,
    /// Healthy, but Jobs and Pods fail.
    HookFails,
}

/// Agents that run until this is dropped.
#[must_use = "the agents stop when the fleet is dropped"]
pub struct Fleet {
    agents: Arc<Agents>,
    tasks: JoinSet<()>,
}

impl Fleet {
    /// Answers each generation of each ManifestWork with one status write.
    pub fn start(hub: &Api) -> Self {
        let (lanes, queues): (Vec<_>, Vec<_>) = (0..LANES).map(|_| unbounded_channel()).unzip();
        let agents = Arc::new(Agents {
            hub: hub.clone(),
            lanes,
            hasher: RandomState::new(),
            state: Mutex::default(),
        });
        let mut tasks = JoinSet::new();
        for queue in queues {
            tasks.spawn(agents.clone().drive(queue));
        }
        tasks.spawn(agents.clone().follow(kind::WORK, Agents::see_work));
        Self { agents, tasks }
    }

    /// Also files a CSR for each entry of each add-on's `status.registrations`.
    pub fn enrolling(mut self) -> Self {
        self.tasks
            .spawn(self.agents.clone().follow(kind::ADDON, Agents::see_addon));
        self
    }

    /// Changes how a cluster behaves, for the works it already has too.
    pub fn set(&self, cluster: &str, behaviour: Behaviour) {
        self.agents
            .state
            .lock()
            .behaviours
            .insert(cluster.to_owned(), behaviour);
        self.agents.reconsider(|name| name == cluster);
    }

    /// Changes how every cluster behaves, those yet to come included.
    pub fn set_all(&self, behaviour: Behaviour) {
        let mut state = self.agents.state.lock();
        state.behaviours.clear();
        state.default_behaviour = behaviour;
        drop(state);
        self.agents.reconsider(|_| true);
    }

    /// Waits until an agent has asked `signer` for a certificate, and returns its latest request.
    pub async fn wait_csr(&self, cluster: &str, addon: &str, signer: &str) -> Result<FiledCsr> {
        eventually(
            &format!("{cluster} asks {signer} for a certificate for {addon}"),
            async || {
                let state = self.agents.state.lock();
                let enrolment = state
                    .enrolments
                    .get(&(cluster.to_owned(), addon.to_owned()))
                    .context("no such add-on")?;
                let request = enrolment
                    .requests
                    .iter()
                    .find(|(csr, _)| csr.signer == signer)
                    .context("no such registration")?;
                let failure = &state.last_error;
                request
                    .1
                    .clone()
                    .with_context(|| format!("not filed yet; the last failure was {failure:?}"))
            },
        )
        .await
    }

    /// The last failure of an agent's request. Agents retry, so this only explains a lack of progress.
    pub fn last_error(&self) -> Option<String> {
        self.agents.state.lock().last_error.clone()
    }
}

enum Job {
    Answer(Key),
    Enrol(Key),
}

struct Agents {
    hub: Api,
    lanes: Vec<UnboundedSender<Job>>,
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    default_behaviour: Behaviour,
    behaviours: HashMap<String, Behaviour>,
    works: BTreeMap<Key, Work>,
    enrolments: BTreeMap<Key, Enrolment>,
    last_error: Option<String>,
}

struct Work {
    uid: Option<String>,
    generation: Option<i64>,
    spec: WorkSpec,
    answered_as: Option<Behaviour>,
}

#[derive(Default)]
struct Enrolment {
    uid: Option<String>,
    /// Where the credentials are kept. The klusterlet enrols again when it changes.
    namespace: serde_json::Value,
    requests: Vec<(Csr, Option<FiledCsr>)>,
}

impl State {
    fn behaviour(&self, cluster: &str) -> Behaviour {
        self.behaviours
            .get(cluster)
            .copied()
            .unwrap_or(self.default_behaviour)
    }
}

impl Agents {
    fn enqueue(&self, job: Job) {
        let (Job::Answer((cluster, _)) | Job::Enrol((cluster, _))) = &job;
        // Closed only while the fleet is being dropped.
        self.lanes[self.hasher.hash_one(cluster) as usize % LANES]
            .send(job)
            .ok();
    }

    fn reconsider(&self, affected: impl Fn(&str) -> bool) {
        let state = self.state.lock();
        let works = state.works.keys().filter(|(cluster, _)| affected(cluster));
        works
            .cloned()
            .for_each(|key| self.enqueue(Job::Answer(key)));
        let addons = state
            .enrolments
            .keys()
            .filter(|(cluster, _)| affected(cluster));
        addons
            .cloned()
            .for_each(|key| self.enqueue(Job::Enrol(key)));
    }

    /// Calls `see` with each version of each object of a kind, and with `None` when one is deleted.
    async fn follow<K>(self: Arc<Self>, kind: Kind, see: fn(&Self, Key, Option<K>))
    where
        K: Resource<DynamicType = ApiResource> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let mut changes = pin!(self.hub.watch(kind));
        while let Some(change) = changes.next().await {
            match change {
                Ok((key, object)) => see(&self, key, object),
                Err(error) => self.note(&error),
            }
        }
    }

    fn note(&self, error: &anyhow::Error) {
        self.state.lock().last_error = Some(format!("{error:#}"));
    }

    fn see_work(&self, key: Key, work: Option<Object<WorkSpec, IgnoredAny>>) {
        let mut state = self.state.lock();
        let Some(Object { metadata, spec, .. }) = work else {
            state.works.remove(&key);
            return;
        };
        let (uid, generation) = (metadata.uid, metadata.generation);
        if !state
            .works
            .get(&key)
            .is_some_and(|known| known.uid == uid && known.generation == generation)
        {
            state.works.insert(
                key.clone(),
                Work {
                    uid,
                    generation,
                    spec,
                    answered_as: None,
                },
            );
            self.enqueue(Job::Answer(key));
        }
    }

    fn see_addon(&self, key: Key, addon: Option<DynamicObject>) {
        let mut state = self.state.lock();
        let Some(addon) = addon else {
            state.enrolments.remove(&key);
            return;
        };
        let status = &addon.data["status"];
        let enrolment = state.enrolments.entry(key.clone()).or_default();
        if enrolment.uid != addon.metadata.uid || enrolment.namespace != status["namespace"] {
            *enrolment = Enrolment {
                uid: addon.uid(),
                namespace: status["namespace"].clone(),
                requests: Vec::new(),
            };
        }
        let filed = |csr: &Csr| {
            enrolment
                .requests
                .iter()
                .find(|(known, _)| known == csr)?
                .1
                .clone()
        };
        enrolment.requests = items(&status["registrations"])
            .iter()
            .map(|registration| Csr::for_registration(&key.0, &key.1, registration))
            .filter(|csr| csr.signer != KUBE_CLIENT_SIGNER || status["kubeClientDriver"] != "token")
            .map(|csr| (csr.clone(), filed(&csr)))
            .collect();
        if enrolment.requests.iter().any(|(_, filed)| filed.is_none()) {
            self.enqueue(Job::Enrol(key));
        }
    }

    async fn drive(self: Arc<Self>, mut queue: UnboundedReceiver<Job>) {
        while let Some(job) = queue.recv().await {
            let result = match &job {
                Job::Answer(key) => self.answer(key).await,
                Job::Enrol(key) => self.enrol(key).await,
            };
            // Either status means that the work was deleted or replaced meanwhile.
            if let Err(error) = result
                && !matches!(Api::status_code(&error), Some(404 | 409))
            {
                self.note(&error);
                sleep(RETRY_DELAY).await;
                self.enqueue(job);
            }
        }
    }

    async fn answer(&self, key @ (cluster, name): &Key) -> Result<()> {
        let (version, behaviour, patch) = {
            let state = self.state.lock();
            let behaviour = state.behaviour(cluster);
            let due = |work: &&Work| {
                behaviour != Behaviour::Silent && work.answered_as != Some(behaviour)
            };
            let Some(work) = state.works.get(key).filter(due) else {
                return Ok(());
            };
            let patch = json!({"metadata": {"uid": work.uid}, "status": work.spec.status(work.generation, behaviour)});
            ((work.uid.clone(), work.generation), behaviour, patch)
        };
        self.hub
            .merge(
                &format!("{}/{name}/status", kind::WORK.collection(cluster)),
                &patch,
            )
            .await?;
        if let Some(work) = self.state.lock().works.get_mut(key)
            && (work.uid.clone(), work.generation) == version
        {
            work.answered_as = Some(behaviour);
        }
        Ok(())
    }

    async fn enrol(&self, key: &Key) -> Result<()> {
        while let Some(csr) = self.next_request(key) {
            let filed = csr.file(&self.hub).await?;
            if let Some(enrolment) = self.state.lock().enrolments.get_mut(key) {
                for (_, slot) in enrolment
                    .requests
                    .iter_mut()
                    .filter(|(wanted, _)| *wanted == csr)
                {
                    *slot = Some(filed.clone());
                }
            }
        }
        Ok(())
    }

    fn next_request(&self, key: &Key) -> Option<Csr> {
        let state = self.state.lock();
        let enrolment = state
            .enrolments
            .get(key)
            .filter(|_| state.behaviour(&key.0) != Behaviour::Silent)?;
        enrolment
            .requests
            .iter()
            .find(|(_, filed)| filed.is_none())
            .map(|(csr, _)| csr.clone())
    }
}
