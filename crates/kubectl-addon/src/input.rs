//! The objects that `-f` names.

use std::{
    fmt,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use ocm_core::{
    Kind, ObjectKey,
    api::kinds::{
        ADDON_DEPLOYMENT_CONFIG, ADDON_TEMPLATE, CLUSTER_MANAGEMENT_ADDON, MANAGED_CLUSTER,
        MANAGED_CLUSTER_ADDON,
    },
};
use ocm_documents::{Document, V1BETA1};
use serde_json::Value;

/// The kinds that decide what a cluster gets, each with whether it has a namespace.
const KINDS: [(Kind, bool); 5] = [
    (ADDON_TEMPLATE, false),
    (ADDON_DEPLOYMENT_CONFIG, true),
    (CLUSTER_MANAGEMENT_ADDON, false),
    (MANAGED_CLUSTER_ADDON, true),
    (MANAGED_CLUSTER, false),
];

#[derive(clap::Args)]
pub struct Files {
    /// A YAML or JSON file, a folder of them, or `-` for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1.., value_delimiter = ',')]
    paths: Vec<PathBuf>,
    /// Also read the folders inside folders
    #[arg(short = 'R', long)]
    recursive: bool,
}

/// An object of one of [`KINDS`], in the version that it was written in.
pub struct Input {
    /// The file and the document.
    origin: String,
    pub kind: Kind,
    pub key: ObjectKey,
    pub object: Value,
}

impl Input {
    pub fn is_v1beta1(&self) -> bool {
        self.object["apiVersion"] == V1BETA1
    }

    /// As the controllers' messages name it.
    pub fn title(&self) -> String {
        format!("{} {}", self.kind.kind, self.key)
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.title())
    }
}

#[derive(Default)]
pub struct Inputs {
    pub used: Vec<Input>,
    /// Objects of other kinds.
    pub others: Vec<Value>,
}

impl Files {
    /// `namespace` is for objects that name none.
    pub fn read(&self, namespace: &str) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for path in &self.paths {
            let files = self
                .files_in(path)
                .with_context(|| path.display().to_string())?;
            for file in files {
                let (name, text) = if file == Path::new("-") {
                    (
                        "standard input".into(),
                        ocm_documents::read_text(io::stdin()),
                    )
                } else {
                    let opened = File::open(&file).map_err(Into::into);
                    (
                        file.display().to_string(),
                        opened.and_then(ocm_documents::read_text),
                    )
                };
                inputs.add(&name, &text.context(name.clone())?, namespace)?;
            }
        }
        let kinds = KINDS.map(|(kind, _)| kind.kind).join(", ");
        ensure!(
            !inputs.used.is_empty(),
            "the files hold none of these kinds: {kinds}"
        );
        Ok(inputs)
    }

    fn files_in(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        if !path.is_dir() {
            return Ok(vec![path.into()]);
        }
        let mut files = Vec::new();
        for entry in fs::read_dir(path)? {
            let (entry, suffixes) = (entry?, ["yaml", "yml", "json"]);
            let path = entry.path();
            // A link to a folder is not followed, so there is no cycle.
            if entry.file_type()?.is_dir() {
                if self.recursive {
                    files.extend(self.files_in(&path)?);
                }
            } else if path
                .extension()
                .is_some_and(|end| suffixes.iter().any(|at| end == *at))
            {
                files.push(path);
            }
        }
        files.sort();
        Ok(files)
    }
}

impl Inputs {
    pub fn add(&mut self, file: &str, text: &str, namespace: &str) -> Result<()> {
        for Document { place, object } in ocm_documents::parse(text).context(file.to_owned())? {
            let origin = format!("{file}: {place}");
            (self.add_object(&origin, object, namespace)).context(origin)?;
        }
        Ok(())
    }

    fn add_object(&mut self, origin: &str, mut object: Value, namespace: &str) -> Result<()> {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let group = api_version.split('/').next().unwrap_or_default();
        let is_it = |(kind, _): &(Kind, bool)| object["kind"] == *kind.kind && kind.group == group;
        let Some((kind, has_namespace)) = KINDS.into_iter().find(is_it) else {
            self.others.push(object);
            return Ok(());
        };
        let known = kind.api_version();
        ensure!(
            [&known, V1BETA1].contains(&api_version),
            "apiVersion: {api_version} is not a version of {}; use {known}",
            kind.kind
        );
        let metadata = &mut object["metadata"];
        let name = metadata["name"].as_str().filter(|name| !name.is_empty());
        let name = name.context("no text in metadata.name")?;
        let namespace = match &metadata["namespace"] {
            _ if !has_namespace => "",
            Value::String(own) if !own.is_empty() => own,
            Value::String(_) | Value::Null => namespace,
            _ => bail!("no text in metadata.namespace"),
        };
        let key = ObjectKey::new(namespace, name);
        metadata["namespace"] = key.namespace.as_str().into();
        // kubectl applies one after the other, so the last counts.
        self.used
            .retain(|earlier| (&earlier.kind, &earlier.key) != (&kind, &key));
        let origin = origin.to_owned();
        self.used.push(Input {
            origin,
            kind,
            key,
            object,
        });
        Ok(())
    }

    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &Input> {
        self.used.iter().filter(move |input| input.kind == kind)
    }

    /// Adds the file and the document to a message about one of these objects.
    pub fn locate(&self, message: &str) -> String {
        let is_named = |input: &&Input| message.starts_with(&format!("{}: ", input.title()));
        match self.used.iter().find(is_named) {
            Some(input) => format!("{}: {message}", input.origin()),
            None => message.to_owned(),
        }
    }
}
