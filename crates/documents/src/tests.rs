use serde_json::json;

use super::*;

const HEAD: &str = "apiVersion: v1\nkind: A\n";

fn read(bytes: &[u8]) -> Result<Vec<Value>> {
    parse_documents(&read_text(bytes)?)
}

#[test]
fn every_form_that_kubectl_reads_gives_the_same_objects() {
    let object = json!({"apiVersion": "v1", "kind": "A", "mode": 420, "tty": true});
    let bare = json!({"mode": 420, "tty": true});
    let yaml = format!("{HEAD}mode: 0644\ntty: yes\n");
    let two = format!("{yaml}---\n{yaml}");
    let texts = [
        format!("---\n# only a comment\n---\n{two}---\n"),
        format!("\u{feff}{two}").replace('\n', "\r\n"),
        format!("{object}\n{object:#}").replace("420", "420.0"),
        format!("{object}\n---\n{object}"),
        json!({"apiVersion": "v1", "kind": "List", "items": [object, object]}).to_string(),
        json!({"apiVersion": "v1", "kind": "AList", "items": [bare, bare]}).to_string(),
        format!("{{apiVersion: v1, kind: List, items: [&a {object}, {{<<: *a}}]}}"),
    ];
    let utf16 = format!("\u{feff}{two}");
    let utf16 = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(
            json!(read(&bytes).unwrap()),
            json!([object, object]),
            "{text}"
        );
    }
}

/// The expected values are what kubectl 1.34 makes of each.
#[test]
fn scalars_and_keys_mean_what_they_mean_to_kubectl() {
    for (yaml, expected) in [
        (
            "[y, n, Yes, OFF, 'on']",
            json!([true, false, true, false, "on"]),
        ),
        (
            "[0644, 0o17, 0x1f, 0b11, 1_000, +1]",
            json!([420, 15, 31, 3, 1000, 1]),
        ),
        ("[1e3, 1.0, .5]", json!([1000, 1, 0.5])),
        (
            "[12:30, 2020-01-01, =, !!str 5]",
            json!(["12:30", "2020-01-01", "=", "5"]),
        ),
        ("[~, Null, !!binary aGk=]", json!([null, null, "hi"])),
        (
            "{on: a, 0644: b, 'no': c}",
            json!({"true": "a", "420": "b", "no": "c"}),
        ),
        ("{a: 1, a: 2}", json!({"a": 2})),
    ] {
        let objects = parse_documents(&format!("{HEAD}v: {yaml}")).unwrap();
        assert_eq!(objects[0]["v"], expected, "{yaml}");
    }
}

#[test]
fn an_error_names_its_place_and_quotes_no_line() {
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let doubling = format!("{HEAD}a0: &a0 x\n{}", String::from_iter(doubling));
    let long = format!(
        "{HEAD}a: &a {}\nb: [{}]",
        "x".repeat(1 << 17),
        "*a,".repeat(999)
    );
    for (text, cause) in [
        ("just words".into(), "document 1: no text in apiVersion"),
        (
            format!("{HEAD}---\napiVersion: v1"),
            "document 2: no text in kind",
        ),
        (
            "{apiVersion: v1, kind: List, items: [1]}".into(),
            "items[0]: no text",
        ),
        (
            format!("{HEAD}---\npassword: hunter2\nb: [\n"),
            "document 2: ",
        ),
        (format!("{HEAD}a: {{{{NAME}}}}"), "put quotes around"),
        (
            format!("{HEAD}a: {}", "[".repeat(200) + &"]".repeat(200)),
            "nested",
        ),
        (doubling, "alias"),
        (long, "alias"),
        (" ".repeat(MAX_BYTES + 1), "larger than 32 MiB"),
    ] {
        let error = format!("{:#}", read(text.as_bytes()).unwrap_err());
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
    }
    assert!(read(b"a: \xe9").unwrap_err().to_string().contains("UTF-8"));
}

#[test]
fn v1beta1_becomes_what_the_hub_stores() {
    let mut definition = json!({"apiVersion": V1BETA1, "spec": {"defaultConfigs": [
        {"resource": "configmaps", "namespace": "n", "name": "a"},
        {"group": "g", "resource": "others", "name": "__reserved_no_default__"},
    ]}});
    to_v1alpha1(&mut definition).unwrap();
    let supported = json!([
        {"group": "", "resource": "configmaps", "defaultConfig": {"namespace": "n", "name": "a"}},
        {"group": "g", "resource": "others"},
    ]);
    assert_eq!(
        definition,
        json!({"apiVersion": V1ALPHA1, "spec": {"supportedConfigs": supported}})
    );

    let mut install = json!({
        "apiVersion": V1BETA1, "kind": "ManagedClusterAddOn", "spec": {},
        "metadata": {"annotations": {"addon.open-cluster-management.io/v1alpha1-install-namespace": "n"}},
    });
    to_v1alpha1(&mut install).unwrap();
    assert_eq!(install["spec"], json!({"installNamespace": "n"}));
    assert_eq!(install["metadata"]["annotations"], json!({}));
}
