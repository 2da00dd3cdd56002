//! Starting the S3 store in the scenario's namespace.

use super::KubernetesBackend;
use crate::backend::object_store::{BUCKET, NAME, PORT};
use crate::backend::values::fill;
use crate::backend::{Deployment, ObjectControl, ObjectStore, PodControl};
use crate::host::{embedded, wait};
use crate::net::s3::REGION;
use anyhow::{Context, Result, anyhow};
use serde_json::json;
use std::time::Duration;

const BUCKET_LIMIT: Duration = Duration::from_secs(30);

/// Starts the store with an empty bucket, and defines the `$(s3.*)` values.
pub(super) async fn start(lab: &KubernetesBackend) -> Result<ObjectStore> {
    let kube = &lab.cluster.api;
    let namespace = kube.namespace();
    let store = ObjectStore::new(&lab.context);
    let address = format!("{NAME}.{namespace}.svc:{PORT}");
    let endpoint = format!("http://{address}");

    // These are the keys that etcd-druid reads. Other targets can pick single keys with `secretKeyRef`.
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": NAME}, "stringData": {
        "accessKeyID": store.key.id,
        "secretAccessKey": store.key.secret,
        "region": REGION,
        "endpoint": endpoint,
        "bucketName": BUCKET,
        "s3ForcePathStyle": "true",
    }});
    let manifest = quorate_spec::parse_yaml("object-store.yaml", embedded::text("lab/object-store.yaml"));
    let mut objects = fill(lab, manifest.map_err(|problem| anyhow!("{problem}"))?, None).await?;
    if kube.policy.may_use_control_plane() {
        let pod = &mut objects.last_mut().context("the store's manifest is empty")?["spec"]["template"]["spec"];
        pod["nodeSelector"] = json!({"kubernetes.io/hostname": lab.cluster.control_plane.name});
        pod["tolerations"] = json!([{"operator": "Exists"}]);
    }
    objects.insert(0, secret);
    kube.apply(&objects).await?;
    lab.await_replicas(&Deployment { namespace: namespace.to_owned(), name: NAME.to_owned(), replicas: 1 }, 1).await?;
    wait::until("the store to create its bucket", BUCKET_LIMIT, || store.create_bucket()).await?;

    let values = [
        ("s3.endpoint", endpoint.as_str()),
        ("s3.address", address.as_str()),
        ("s3.bucket", BUCKET),
        ("s3.region", REGION),
        ("s3.secret", NAME),
    ];
    lab.values.lock().await.extend(values.map(|(name, value)| (name.to_owned(), value.to_owned())));
    Ok(store)
}
