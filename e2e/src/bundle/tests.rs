use ocm_documents::V1BETA1;

use super::*;

const TEMPLATE: &str = "
apiVersion: addon.open-cluster-management.io/v1beta1
kind: AddOnTemplate
metadata: {name: hello-v1, uid: from-another-hub}
spec: {addonName: hello}
";

fn with_cma(metadata: &str, spec: &str) -> String {
    format!(
        "{TEMPLATE}---\n{{apiVersion: {V1BETA1}, kind: ClusterManagementAddOn, metadata: {{name: hello, {metadata}}}, spec: {{{spec}}}}}"
    )
}

#[test]
fn a_lone_template_gets_the_same_addon_as_one_written_in_v1beta1() {
    let written = with_cma(
        "",
        "defaultConfigs: [
            {group: addon.open-cluster-management.io, resource: addontemplates, name: hello-v1},
            {group: addon.open-cluster-management.io, resource: addondeploymentconfigs, name: __reserved_no_default__}]",
    );
    let bundle = Bundle::parse(TEMPLATE).unwrap();
    assert_eq!(bundle, Bundle::parse(&written).unwrap());
    assert_eq!(bundle.addon_names().collect::<Vec<_>>(), ["hello"]);
    assert_eq!(bundle.objects[0]["apiVersion"], kind::TEMPLATE.api_version);
    assert_eq!(bundle.objects[0]["metadata"], json!({"name": "hello-v1"}));
}

#[test]
fn what_cannot_converge_is_refused_with_its_cause() {
    for (yaml, cause) in [
        (String::new(), "it holds no AddOnTemplate"),
        (
            TEMPLATE.replace("addonName", "name"),
            "AddOnTemplate hello-v1 has no spec.addonName",
        ),
        (
            with_cma("", ""),
            "ClusterManagementAddOn hello: it names no AddOnTemplate",
        ),
        (
            with_cma(
                "",
                "defaultConfigs: [{resource: addontemplates, name: typo}]",
            ),
            "AddOnTemplate typo, which is not in the file",
        ),
        (
            with_cma("", "defaultConfigs: {}"),
            "spec.defaultConfigs is not a list",
        ),
        (
            with_cma("", "installStrategy: {type: Placements}"),
            "placements is empty",
        ),
        (
            with_cma(&format!("annotations: {{{LIFECYCLE}: self}}"), ""),
            "remove the annotation",
        ),
    ] {
        let error = format!("{:#}", Bundle::parse(&yaml).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}
