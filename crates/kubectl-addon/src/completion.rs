//! Shell completion, for `kubectl-addon` itself and, through kubectl, for `kubectl addon`.

use std::{env, path::Path, time::Duration};

use anyhow::Result;
use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use ocm_core::{
    Record, Scope,
    api::{cluster::ManagedCluster, management::ClusterManagementAddOn},
};

use crate::{Cli, hub::Target, output};

/// kubectl runs the program of this name, which is a link to ours, with the words typed so far.
const COMPLETER: &str = "kubectl_complete-addon";
const PATIENCE: Duration = Duration::from_secs(2);

pub fn script(shell: Shell) -> Result<String> {
    // For a name with a hyphen, clap_complete 4.6 writes a bash script that knows no subcommand.
    const STAND_IN: &str = "kubectlXaddon";
    let (name, mut script) = (env!("CARGO_PKG_NAME"), Vec::new());
    let generated = if shell == Shell::Bash { STAND_IN } else { name };
    clap_complete::generate(shell, &mut Cli::command(), generated, &mut script);
    Ok(String::from_utf8(script)?.replace(STAND_IN, name))
}

pub fn asked_by_kubectl() -> Option<Vec<String>> {
    let mut args = env::args_os();
    let is_completer = Path::new(&args.next()?).file_stem()? == COMPLETER;
    is_completer.then(|| args.map(|arg| arg.to_string_lossy().into_owned()).collect())
}

#[derive(Debug, PartialEq)]
enum Expected {
    Words(Vec<String>),
    AddOn,
    Cluster,
    File,
}

/// The last line is a directive of kubectl's: 4 keeps the shell from offering files.
pub async fn answer_kubectl(words: &[String]) -> Result<()> {
    let (partial, typed) = words
        .split_last()
        .map_or(("", words), |(last, rest)| (last, rest));
    let candidates = match expected(typed, partial) {
        Expected::Words(words) => words,
        Expected::AddOn => names::<ClusterManagementAddOn>(typed).await,
        Expected::Cluster => names::<ManagedCluster>(typed).await,
        Expected::File => return Ok(output::say(":0")?),
    };
    candidates
        .iter()
        .filter(|at| at.starts_with(partial))
        .try_for_each(output::say)?;
    Ok(output::say(":4")?)
}

fn expected(typed: &[String], partial: &str) -> Expected {
    let mut root = Cli::command();
    root.build();
    let command = typed.iter().find_map(|word| root.find_subcommand(word));
    let is_flag = |arg: &&Arg, word: &str| {
        arg.get_long()
            .is_some_and(|long| word.strip_prefix("--") == Some(long))
            || arg
                .get_short()
                .is_some_and(|short| word == format!("-{short}"))
    };
    let args = || command.unwrap_or(&root).get_arguments();
    let flag = typed
        .last()
        .and_then(|word| args().find(|arg| is_flag(arg, word)));
    let flag = flag.filter(|flag| flag.get_action().takes_values());
    if flag.is_none() && partial.starts_with('-') {
        return Expected::Words(
            args()
                .filter_map(Arg::get_long)
                .map(|at| format!("--{at}"))
                .collect(),
        );
    }
    let Some(arg) = flag.or_else(|| args().find(|arg| arg.is_positional())) else {
        let commands = root.get_subcommands().filter(|_| command.is_none());
        return Expected::Words(commands.map(Command::get_name).map(String::from).collect());
    };
    match arg.get_id().as_str() {
        "addon" => Expected::AddOn,
        "cluster" => Expected::Cluster,
        "paths" | "kubeconfig" => Expected::File,
        _ => Expected::Words(
            arg.get_possible_values()
                .iter()
                .map(|at| at.get_name().into())
                .collect(),
        ),
    }
}

/// None if the hub does not answer soon: a completion has nowhere to report that.
async fn names<R: Record>(typed: &[String]) -> Vec<String> {
    let words = Vec::from_iter(typed.iter().flat_map(|word| word.splitn(2, '=')));
    let value = |flag| {
        words
            .iter()
            .skip_while(|word| **word != flag)
            .nth(1)
            .copied()
    };
    let target = Target {
        kubeconfig: value("--kubeconfig").map(Into::into),
        context: value("--context").map(Into::into),
        namespace: None,
    };
    let listed = async {
        anyhow::Ok(
            target
                .connect()
                .await?
                .list::<R>(&Scope::all().metadata_only())
                .await?,
        )
    };
    let records = tokio::time::timeout(PATIENCE, listed)
        .await
        .into_iter()
        .flatten()
        .flatten();
    records
        .map(|record| record.meta().name.to_string())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_position_offers_what_belongs_there() {
        let after = |line: &str| {
            let (typed, partial) = line.rsplit_once(' ').unwrap_or(("", line));
            expected(&Vec::from_iter(typed.split(' ').map(String::from)), partial)
        };
        assert_eq!(after("status --watch "), Expected::AddOn);
        assert_eq!(after("--context a status b --cluster c"), Expected::Cluster);
        assert_eq!(after("diff -f "), Expected::File);
        assert_eq!(
            after("diff -o "),
            Expected::Words(vec!["json".into(), "yaml".into()])
        );
        for (line, word) in [
            ("", "rollback"),
            ("diff --", "--server-side"),
            ("pause -", "--context"),
        ] {
            assert!(
                matches!(after(line), Expected::Words(words) if words.contains(&word.into())),
                "{line}"
            );
        }
    }

    #[test]
    fn bash_completes_the_flags_of_a_subcommand() {
        let ask = "COMP_WORDS=(kubectl-addon diff --s) COMP_CWORD=2
            _kubectl-addon kubectl-addon --s diff; echo $COMPREPLY";
        let script = script(Shell::Bash).unwrap() + ask;
        let bash = std::process::Command::new("bash")
            .args(["-c", &script])
            .output();
        assert_eq!(bash.unwrap().stdout, b"--server-side\n");
    }
}
