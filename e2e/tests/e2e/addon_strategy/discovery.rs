//! From an operator's CRD to its AddonStrategy.

use super::*;

const DB: Kind = Kind::new("a.example/v2", "Db", "unguessables");
const DB_STRATEGY: &str = "simple-operator-db";

pub async fn strategies_follow_crds(hub: &Hub) -> Result<()> {
    let launch = launch(hub).arg("--operators=a.example/Db");
    let controller = launch.clone().start().await?;

    // The kind in another group, another kind under the likely plural, and one not asked for.
    let mark = hub.mark()?;
    let decoys = [
        Kind::new("b.example/v1", "Db", "dbs"),
        Kind::new("a.example/v1", "Other", "dbs"),
        RELEASER,
    ];
    hub.install_crds(decoys.map(crd)).await?;
    hub.assert_quiet_since(mark).await?;

    let mut definition = crd(DB);
    definition["spec"]["versions"] = json!([
        version("v0", false, false),
        version("v1", true, false),
        version("v2", true, true)
    ]);
    hub.install_crds([definition.clone()]).await?;
    let mut spec = json!({"type": "simple-operator", "available": true, "simpleOperator": {"apiVersion": "a.example/v2", "kind": "Db"}});
    wait_spec(hub, STRATEGY, DB_STRATEGY, spec.clone()).await?;
    hub.delete(STRATEGY, DB_STRATEGY).await?;
    wait_spec(hub, STRATEGY, DB_STRATEGY, spec.clone()).await?;

    hub.patch(STRATEGY, DB_STRATEGY, json!({"spec": {"template": "mine"}}))
        .await?;
    let versions = json!([
        version("v0", false, false),
        version("v1", true, false),
        version("v2", false, true)
    ]);
    hub.patch(CRD, &crd_name(DB), json!({"spec": {"versions": versions}}))
        .await?;
    json_patch::merge(
        &mut spec,
        &json!({"template": "mine", "simpleOperator": {"apiVersion": "a.example/v1"}}),
    );
    wait_spec(hub, STRATEGY, DB_STRATEGY, spec).await?;

    let wait_available = async |available: Value| {
        let is_so =
            |it: &Value| it["spec"]["available"] == available && it["spec"]["template"] == "mine";
        hub.wait_for(
            STRATEGY,
            DB_STRATEGY,
            &format!("has available={available}"),
            is_so,
        )
        .await
    };
    let remove_crd = async || {
        hub.delete(CRD, &crd_name(DB)).await?;
        hub.wait_gone(CRD, &crd_name(DB)).await
    };
    remove_crd().await?;
    wait_available(Value::Null).await?;
    hub.install_crds([definition]).await?;
    wait_available(json!(true)).await?;

    controller.stop().await?;
    remove_crd().await?;
    let restarted = launch.start().await?;
    wait_available(Value::Null).await?;
    restarted.stop().await
}
