//! The annotations with which an operator holds an add-on back.

use std::{collections::HashSet, sync::Arc};

use ocm_core::{Text, api::management::ClusterManagementAddOn};

use crate::strategy::{Invalid, Limit};

pub const PAUSED: &str = "ocm-controllers.io/paused";
pub const DEPENDS_ON: &str = "ocm-controllers.io/depends-on";
pub const MAX_UNINSTALLS: &str = "ocm-controllers.io/max-uninstalls";
/// Raises the limit for one deselection, after which it is removed.
pub const ALLOW_UNINSTALLS: &str = "ocm-controllers.io/allow-uninstalls";
pub const ALL: [&str; 4] = [PAUSED, DEPENDS_ON, MAX_UNINSTALLS, ALLOW_UNINSTALLS];

/// Finds a ClusterManagementAddOn by name.
pub type Definitions<'a> = &'a dyn Fn(&Text) -> Option<Arc<ClusterManagementAddOn>>;

/// A value that cannot be read holds back all that it might have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Controls {
    pub paused: bool,
    pub dependencies: Vec<Text>,
    max_uninstalls: Option<Limit>,
    allowance: Limit,
    invalid: Vec<Invalid>,
}

impl Controls {
    pub fn of(cma: &ClusterManagementAddOn) -> Self {
        let get = |key| cma.metadata.annotations.get(key).map(|value| value.trim());
        let mut invalid = Vec::new();
        let paused = get(PAUSED).is_some_and(|value| {
            value.to_lowercase().parse().unwrap_or_else(|_| {
                invalid.push(Invalid::new(PAUSED, value, "true or false"));
                true
            })
        });
        let mut limit = |key| {
            let limit = Limit::from_text(key, get(key)?);
            Some(
                limit
                    .map_err(|error| invalid.push(error))
                    .unwrap_or_default(),
            )
        };
        let names = get(DEPENDS_ON)
            .unwrap_or_default()
            .split(|c: char| c == ',' || c.is_whitespace());
        Self {
            paused,
            dependencies: names
                .filter(|name| !name.is_empty())
                .map(Text::from)
                .collect(),
            max_uninstalls: limit(MAX_UNINSTALLS),
            allowance: limit(ALLOW_UNINSTALLS).unwrap_or_default(),
            invalid,
        }
    }

    /// What keeps a cluster from a first install. `is_available` is asked about add-ons there.
    pub fn barrier(&self, is_available: impl Fn(&Text) -> bool) -> Option<Barrier> {
        if self.paused {
            return Some(Barrier::Paused);
        }
        self.dependencies
            .iter()
            .find(|name| !is_available(name))
            .cloned()
            .map(Barrier::Dependency)
    }

    /// Whether `count` of the `installed` add-ons are too many to remove.
    pub fn check_uninstalls(
        &self,
        addon: &Text,
        count: usize,
        installed: usize,
    ) -> Option<Restraint> {
        let limit = self.max_uninstalls?.of(installed);
        (count > limit.max(self.allowance.of(installed))).then(|| Restraint::TooManyUninstalls {
            addon: addon.clone(),
            count,
            limit,
        })
    }

    /// The restraints that follow from the annotations alone.
    pub fn restraints(&self, addon: &Text, definitions: Definitions) -> Vec<Restraint> {
        let unknown = self
            .dependencies
            .iter()
            .find(|name| definitions(name).is_none());
        (self.invalid.iter().cloned().map(Restraint::Invalid))
            .chain(self.paused.then_some(Restraint::Paused))
            .chain(self.cycle(addon, definitions).map(Restraint::Cycle))
            .chain(unknown.cloned().map(Restraint::UnknownDependency))
            .collect()
    }

    /// A chain of dependencies from `addon` that comes back on itself.
    fn cycle(&self, addon: &Text, definitions: Definitions) -> Option<Vec<Text>> {
        let mut visited = HashSet::new();
        let mut path = vec![(addon.clone(), self.dependencies.clone())];
        while let Some((_, unexplored)) = path.last_mut() {
            match unexplored.pop() {
                None => drop(path.pop()),
                Some(next) if path.iter().any(|(name, _)| *name == next) => {
                    return Some(
                        path.into_iter()
                            .map(|(name, _)| name)
                            .chain([next])
                            .collect(),
                    );
                }
                Some(next) if visited.insert(next.clone()) => {
                    let theirs = definitions(&next).map(|cma| Self::of(&cma).dependencies);
                    path.push((next, theirs.unwrap_or_default()));
                }
                Some(_) => {}
            }
        }
        None
    }
}

/// Why one cluster waits.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Barrier {
    #[error("The add-on is paused by its annotation {PAUSED}")]
    Paused,
    #[error("Waiting until add-on {0} is available on this cluster")]
    Dependency(Text),
}

/// What the annotations hold back across the fleet.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Restraint {
    #[error("Annotation {0}. Until then, what it controls is held back.")]
    Invalid(Invalid),
    #[error("Nothing is installed, uninstalled or admitted until annotation {PAUSED} is removed.")]
    Paused,
    #[error("Annotation {DEPENDS_ON} leads into a cycle, {}; remove one of its links.", .0.join(" -> "))]
    Cycle(Vec<Text>),
    #[error(
        "Annotation {DEPENDS_ON} names {0}, which is no ClusterManagementAddOn; create it, or mend the name."
    )]
    UnknownDependency(Text),
    #[error(
        "{count} uninstalls are held, since {MAX_UNINSTALLS} allows {limit}. Select the clusters again, or run: \
         kubectl annotate --overwrite clustermanagementaddon {addon} {ALLOW_UNINSTALLS}={count}"
    )]
    TooManyUninstalls {
        addon: Text,
        count: usize,
        limit: usize,
    },
    #[error(
        "{0} first installs wait until the add-ons in annotation {DEPENDS_ON} are available on their clusters."
    )]
    AwaitingDependencies(usize),
}

impl Restraint {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "InvalidAnnotation",
            Self::Paused => "Paused",
            Self::Cycle(_) => "DependencyCycle",
            Self::UnknownDependency(_) => "UnknownDependency",
            Self::TooManyUninstalls { .. } => "TooManyUninstalls",
            Self::AwaitingDependencies(_) => "WaitingForDependencies",
        }
    }

    /// Whether it is anything but what the operator asked for.
    pub fn needs_attention(&self) -> bool {
        !matches!(self, Self::Paused | Self::AwaitingDependencies(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cma(annotations: &[(&str, &str)]) -> ClusterManagementAddOn {
        let mut cma = ClusterManagementAddOn::default();
        cma.metadata.annotations = annotations.iter().copied().collect();
        cma
    }

    fn reasons(controls: &Controls) -> Vec<&'static str> {
        controls
            .restraints(&"a".into(), &|_| None)
            .iter()
            .map(Restraint::reason)
            .collect()
    }

    #[test]
    fn only_a_clear_false_does_not_pause() {
        for (value, wanted) in [
            ("false", &[][..]),
            ("true", &["Paused"]),
            (" True\n", &["Paused"]),
            ("no", &["InvalidAnnotation", "Paused"]),
            ("", &["InvalidAnnotation", "Paused"]),
        ] {
            assert_eq!(
                reasons(&Controls::of(&cma(&[(PAUSED, value)]))),
                wanted,
                "{value:?}"
            );
        }
    }

    #[test]
    fn the_uninstall_limit_is_a_count_or_a_share() {
        for (max, allowed, most) in [
            ("3", "0", 3),
            ("0", "0", 0),
            ("10%", "0", 3),
            ("10%", "7", 7),
            ("10%", "1", 3),
            ("10%", "yes", 3),
            ("ten", "0", 0),
            ("-1", "0", 0),
        ] {
            let controls =
                Controls::of(&cma(&[(MAX_UNINSTALLS, max), (ALLOW_UNINSTALLS, allowed)]));
            let held = |count| controls.check_uninstalls(&"a".into(), count, 25).is_some();
            assert!(!held(most) && held(most + 1), "{max}, {allowed}");
        }
        assert_eq!(
            Controls::default().check_uninstalls(&"a".into(), 25, 25),
            None
        );
        assert_eq!(
            reasons(&Controls::of(&cma(&[(MAX_UNINSTALLS, "ten")]))),
            ["InvalidAnnotation"]
        );
    }

    #[test]
    fn cycles_and_unknown_names_are_reported() {
        // What a, b, c and d depend on.
        for (links, wanted) in [
            (["b, c\nd,", "d", "d", ""], None),
            (["a", "", "", ""], Some("a -> a")),
            (["d,b", "c", "a", ""], Some("a -> b -> c -> a")),
            (["b", "c", "b", ""], Some("a -> b -> c -> b")),
            (["b,x", "", "", ""], Some("names x,")),
        ] {
            let definitions =
                |name: &Text| Some(Arc::new(cma(&[(DEPENDS_ON, links["abcd".find(&**name)?])])));
            let restraints = Controls::of(&definitions(&"a".into()).unwrap())
                .restraints(&"a".into(), &definitions);
            match (&restraints[..], wanted) {
                ([], None) => {}
                ([restraint], Some(words)) if restraint.to_string().contains(words) => {}
                _ => panic!("{links:?}: {restraints:?}"),
            }
        }
    }
}
