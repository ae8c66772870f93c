//! A report as text.

use ocm_core::Text;

use super::{AddOnChanges, Effect, Group, ObjectChange, Report};
use crate::output::{ASIDE, BAD, GOOD, NOTICE, PLAIN, Page, STRONG, count};

/// `-o json` has them all.
const NAMES_SHOWN: usize = 5;

impl Report {
    /// The totals come last, where a long diff leaves them on the screen.
    pub fn print(&self, page: &mut Page) {
        for addon in &self.addons {
            addon
                .groups
                .iter()
                .for_each(|group| group.print(&addon.name, page));
        }
        page.gap();
        self.addons
            .iter()
            .for_each(|addon| addon.print_totals(page));
    }
}

impl AddOnChanges {
    fn print_totals(&self, page: &mut Page) {
        let Self {
            name,
            installs,
            updates,
            uninstalls,
            unchanged,
            ..
        } = self;
        page.line(
            STRONG,
            format!(
                "{name}: {installs} to install, {updates} to update, {uninstalls} to uninstall, \
             {unchanged} unchanged. {} would restart.",
                count(self.restarts, "agent")
            ),
        );
        if self.failures > 0 {
            page.line(
                BAD,
                format!("  It would fail on {}.", count(self.failures, "cluster")),
            );
        }
        for (why, clusters) in &self.deferred {
            page.line(
                NOTICE,
                format!("  Deferred on {}: {why}", count(*clusters, "cluster")),
            );
        }
        for note in self
            .notes
            .iter()
            .filter(|note| !self.deferred.contains_key(*note))
        {
            page.line(NOTICE, format!("  {note}"));
        }
    }
}

impl Group {
    fn print(&self, addon: &str, page: &mut Page) {
        let effect = match self.effect {
            Effect::None => "no change on",
            Effect::Install => "install on",
            Effect::Update => "update on",
            Effect::Uninstall => "uninstall from",
        };
        page.gap();
        page.line(
            STRONG,
            format!("{addon}: {effect} {}", listed(&self.clusters)),
        );
        if !self.deferred.is_empty() {
            page.line(NOTICE, format!("Deferred on {}", listed(&self.deferred)));
        }
        if !self.restarts.is_empty() {
            page.line(NOTICE, format!("Restarts {}", self.restarts.join(", ")));
        }
        if let Some(problem) = &self.problem {
            page.line(BAD, format!("Fails: {problem}"));
        }
        self.objects
            .iter()
            .for_each(|object| print_change(object, page));
    }
}

pub fn print_change(change: &ObjectChange, page: &mut Page) {
    let ObjectChange {
        action, object, on, ..
    } = change;
    page.gap();
    page.line(STRONG, format!("{action} {object} on the {on}"));
    for line in change.diff.lines() {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => BAD,
            Some('@') => ASIDE,
            _ => PLAIN,
        };
        page.line(style, line);
    }
}

pub fn listed(clusters: &[Text]) -> String {
    let names = Vec::from_iter(clusters.iter().take(NAMES_SHOWN).map(Text::as_str)).join(", ");
    let more = if clusters.len() > NAMES_SHOWN {
        ", …"
    } else {
        ""
    };
    format!("{} ({names}{more})", count(clusters.len(), "cluster"))
}
