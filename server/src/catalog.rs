//! Everything that the gateway serves at one moment, and where each name leads.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use rmcp::model::{JsonObject, Prompt, Resource, ResourceTemplate, Tool};
use toolmend_core::text::shorten;
use toolmend_runtime::listing::{Listing, is_pure, is_read_only};
use toolmend_runtime::logs::MOUNT_PREFIX;
use toolmend_runtime::settings::Config;
use toolmend_runtime::worker::Contract;

use crate::compat::{brief, coerce, schema};
use crate::counts::Counter;

/// For each source. They stand in every prompt of a host.
const MAX_INSTRUCTIONS_BYTES: usize = 8000;

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Builtin,
    Pack(String),
    Mount(String),
}

impl Source {
    pub fn name(&self) -> &str {
        match self {
            Self::Builtin => "toolmend",
            Self::Pack(name) | Self::Mount(name) => name,
        }
    }

    /// Its name in the store, where a mounted server's is not a pack's.
    pub fn key(&self) -> String {
        match self {
            Self::Mount(name) => format!("{MOUNT_PREFIX}{name}"),
            own => own.name().to_owned(),
        }
    }
}

pub struct Entry {
    pub source: Source,
    /// As hosts see it.
    pub served: Tool,
    pub listed: bool,
    /// What the list shows in its place, while it is not set up.
    brief: Option<Tool>,
    /// Its name at its source.
    pub(crate) own_name: String,
    /// The schema that arguments are coerced by.
    pub(crate) schema: JsonObject,
    pub(crate) contract: Arc<Contract>,
    pub(crate) pure: bool,
    pub(crate) calls: AtomicU64,
    pub(crate) counter: OnceLock<Option<Counter>>,
}

impl Entry {
    fn as_listed(&self) -> &Tool {
        self.brief.as_ref().unwrap_or(&self.served)
    }

    /// Reads arguments as their sender meant them.
    pub(crate) fn coerce(&self, mut given: JsonObject) -> Result<JsonObject, String> {
        // A right answer may be of any type, though hosts can be told of only one.
        let expected = (self.source == Source::Builtin && self.own_name == "feedback")
            .then(|| given.shift_remove("expected"));
        let mut coerced = coerce::arguments(&self.schema, given)
            .map_err(|problem| format!("{} {problem}", self.served.name))?;
        coerced.extend(
            expected
                .flatten()
                .filter(|value| !value.is_null())
                .map(|value| ("expected".to_owned(), value)),
        );
        Ok(coerced)
    }
}

/// The gateway's own.
fn builtin_tools() -> Vec<Tool> {
    serde_json::from_str(include_str!("builtin.json")).expect("the built-in tools are well formed")
}

#[derive(Default)]
pub struct Catalog {
    entries: Vec<Entry>,
    by_name: HashMap<String, usize>,
    /// Why some tools could not be served.
    pub left_out: Vec<String>,
    /// What the sources tell a model about themselves, each under its name.
    pub(crate) instructions: String,
    pub(crate) resources: Vec<(Source, Resource)>,
    pub(crate) templates: Vec<(Source, ResourceTemplate)>,
    /// Each with its name at its source.
    pub(crate) prompts: Vec<(Source, String, Prompt)>,
}

impl Catalog {
    /// Earlier sources keep their names; a later tool of the same name gets its source as a prefix.
    pub(crate) fn new(sources: impl Iterator<Item = (Source, Listing, bool)>) -> Self {
        let mut catalog = Self::default();
        builtin_tools().iter().for_each(|tool| catalog.add_tool(&Source::Builtin, tool, true));
        for (source, listing, listed) in sources {
            listing.tools.iter().for_each(|tool| catalog.add_tool(&source, tool, listed));
            if let Some(text) = listing.instructions.as_deref().filter(|it| !it.trim().is_empty()) {
                let text = shorten(text.trim(), MAX_INSTRUCTIONS_BYTES);
                catalog.instructions += &format!("\n\n## The tools of {}\n\n{text}", source.name());
            }
            catalog.resources.extend(
                listing.resources.iter().map(|resource| (source.clone(), resource.clone())),
            );
            catalog.templates.extend(
                listing
                    .resource_templates
                    .iter()
                    .map(|template| (source.clone(), template.clone())),
            );
            for prompt in &listing.prompts {
                let mut served = prompt.clone();
                if catalog.prompts.iter().any(|(_, _, other)| other.name == prompt.name) {
                    served.name = format!("{}_{}", source.name(), prompt.name);
                }
                catalog.prompts.push((source.clone(), prompt.name.clone(), served));
            }
        }

        let unlisted = catalog.names(|entry| !entry.listed);
        let finder = &mut catalog.entries[catalog.by_name["find_tools"]].served;
        if let (Some(description), false) = (&mut finder.description, unlisted.is_empty()) {
            *description.to_mut() += &format!(" Not in your list: {unlisted}");
        }
        catalog
    }

    fn add_tool(&mut self, source: &Source, tool: &Tool, listed: bool) {
        let names = [tool.name.to_string(), format!("{}_{}", source.name(), tool.name)]
            .map(|name| schema::plain_name(&name));
        let name = names
            .into_iter()
            .find(|name| !self.by_name.contains_key(name))
            .ok_or("its name is taken");
        let (name, schema) =
            match name.and_then(|name| Ok((name, schema::flatten(&tool.input_schema)?))) {
                Ok(usable) => usable,
                Err(why) => {
                    return self.left_out.push(format!(
                        "`{}` of {} is not served: {why}",
                        tool.name,
                        source.name()
                    ));
                }
            };
        let mut served = tool.clone();
        served.name = name.clone().into();
        served.input_schema = Arc::new(schema::for_hosts(&schema));
        // It would oblige us to send structured content even with an answer that had to be cut.
        served.output_schema = None;
        self.by_name.insert(name, self.entries.len());
        self.entries.push(Entry {
            source: source.clone(),
            served,
            // A host's permissions can apply only to tools that it knows.
            listed: listed || !is_read_only(tool),
            brief: None,
            own_name: tool.name.to_string(),
            schema,
            contract: Arc::new(Contract::of(tool)),
            pure: is_pure(tool),
            calls: AtomicU64::new(0),
            counter: OnceLock::new(),
        });
    }

    pub(crate) fn shorten_until_set_up(&mut self, config: &Config) {
        for entry in &mut self.entries {
            if let Source::Pack(pack) = &entry.source {
                entry.brief = brief::until_set_up(&entry.served, pack, config);
            }
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.by_name.get(name).map(|&index| &self.entries[index])
    }

    pub fn listed(&self) -> Vec<Tool> {
        self.entries().filter(|entry| entry.listed).map(|entry| entry.as_listed().clone()).collect()
    }

    /// `text: slugify, diff_text; math: calculator`.
    pub(crate) fn names(&self, wanted: impl Fn(&Entry) -> bool) -> String {
        let entries: Vec<&Entry> = self.entries().filter(|entry| wanted(entry)).collect();
        let groups = entries.chunk_by(|a, b| a.source == b.source).map(|group| {
            let names: Vec<&str> = group.iter().map(|entry| &*entry.served.name).collect();
            format!("{}: {}", group[0].source.name(), names.join(", "))
        });
        groups.collect::<Vec<_>>().join("; ")
    }

    pub(crate) fn has_same_tools(&self, other: &Self) -> bool {
        self.entries()
            .map(|entry| (entry.as_listed(), entry.listed))
            .eq(other.entries().map(|entry| (entry.as_listed(), entry.listed)))
    }

    /// The sources that may have a resource: by its exact URI, then by the start of a template.
    pub(crate) fn sources_of(&self, uri: &str) -> Vec<Source> {
        let exact =
            self.resources.iter().filter(|(_, resource)| resource.uri == uri).map(|found| &found.0);
        let fits = |template: &ResourceTemplate| {
            uri.starts_with(template.uri_template.split('{').next().unwrap_or_default())
        };
        let templated =
            self.templates.iter().filter(|(_, template)| fits(template)).map(|found| &found.0);
        let mut sources: Vec<Source> = exact.chain(templated).cloned().collect();
        sources.dedup();
        sources
    }
}
