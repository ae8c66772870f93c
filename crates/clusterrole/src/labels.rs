//! The `--labels` flag.

use anyhow::{Context, ensure};
use ocm_core::{
    TextMap,
    api::{addon::ADDON_NAME_LABEL, cluster::CLUSTER_NAME_LABEL, labels},
};

pub fn parse(flag: &str) -> anyhow::Result<TextMap> {
    flag.split(',')
        .map(str::trim)
        .filter(|pair| !pair.is_empty())
        .map(parse_pair)
        .collect()
}

fn parse_pair(pair: &str) -> anyhow::Result<(&str, &str)> {
    let removal = pair.ends_with('-').then_some((pair, ""));
    let (key, value) = pair
        .split_once('=')
        .or(removal)
        .with_context(|| format!("{pair:?} is not KEY=VALUE"))?;
    let (key, value) = (key.trim(), value.trim());
    let label = key.strip_suffix('-').unwrap_or(key);
    ensure!(labels::is_key(label), "{label:?} is not a valid label key");
    ensure!(
        labels::is_value(value),
        "{value:?} is not a valid label value"
    );
    ensure!(
        ![CLUSTER_NAME_LABEL, ADDON_NAME_LABEL].contains(&label),
        "{label} is reserved: OCM's registration controller finds the roles by it"
    );
    Ok((key, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_labels_as_people_type_them() {
        let wanted: TextMap = [("a", "1"), ("example.com/b", ""), ("old-", "")]
            .into_iter()
            .collect();
        for flag in ["a=1,example.com/b=,old-", " a = 1, example.com/b= ,old-=,"] {
            assert_eq!(parse(flag).unwrap(), wanted, "{flag}");
        }
        assert!(parse("").unwrap().is_empty());
    }

    #[test]
    fn names_what_is_wrong() {
        for (flag, cause) in [
            ("team", "\"team\" is not KEY=VALUE"),
            ("a b=c", "\"a b\" is not a valid label key"),
            ("a=b=c", "\"b=c\" is not a valid label value"),
            ("open-cluster-management.io/cluster-name-", "is reserved"),
            ("open-cluster-management.io/addon-name=x", "is reserved"),
        ] {
            assert!(
                parse(flag).unwrap_err().to_string().contains(cause),
                "{flag}"
            );
        }
    }
}
