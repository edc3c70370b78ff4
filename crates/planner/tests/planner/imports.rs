//! No files of the model or of the planner import each other in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Item, UseTree, visit::Visit};

/// A module by the segments of its path. The crate's root has none.
type Module = Vec<String>;

#[derive(Default)]
struct File {
    /// Every path that it imports or spells out.
    paths: Vec<Vec<String>>,
    /// What it imports, by the name that this gives it.
    names: BTreeMap<String, Vec<String>>,
}

impl File {
    fn add(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |ident: &syn::Ident| [prefix, &[ident.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|item| self.add(prefix, item)),
            UseTree::Name(name) => self.import(&name.ident, with(&name.ident)),
            UseTree::Rename(rename) => self.import(&rename.rename, with(&rename.ident)),
            UseTree::Glob(_) => self.paths.push(prefix.to_vec()),
        }
    }

    fn import(&mut self, name: &syn::Ident, path: Vec<String>) {
        self.names.insert(name.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for File {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Use(import) => self.add(&[], &import.tree),
            Item::Mod(tests) if tests.ident == "tests" => {}
            _ => syn::visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn read(folder: &Path, module: &[String], sources: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = if name == "mod" || name == "lib" { module.to_vec() } else { [module, &[name]].concat() };
        match path.is_dir() {
            true => read(&path, &own, sources),
            false => drop(sources.insert(own, fs::read_to_string(path).unwrap())),
        }
    }
}

/// The file that defines what `path` names in `from`, through any re-exports. `None` for a mere module or another crate.
fn resolve(files: &BTreeMap<Module, File>, from: &[String], path: &[String]) -> Option<Module> {
    let (mut at, mut is_first) = (from.to_vec(), true);
    for (position, segment) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(segment)].concat();
        match segment.as_str() {
            "crate" => at.clear(),
            "self" => {}
            "super" => drop(at.pop()),
            _ if files.contains_key(&child) => at = child,
            _ => {
                return match files[&at].names.get(segment).filter(|import| import.len() > 1 && *import != path) {
                    Some(import) => resolve(files, &at, &[import, &path[position + 1..]].concat()),
                    None => (!is_first).then_some(at),
                };
            }
        }
        is_first = false;
    }
    None
}

/// The files that are left once all that import no remaining file have been taken away.
fn in_or_above_circles(sources: &BTreeMap<Module, String>) -> BTreeMap<String, BTreeSet<String>> {
    let parse = |source: &str| {
        let mut file = File::default();
        file.visit_file(&syn::parse_file(source).unwrap());
        // `use a::b::{self}` names the module `b`.
        for path in file.paths.iter().filter(|path| path.len() > 1 && path.ends_with(&["self".to_owned()])) {
            file.names.insert(path[path.len() - 2].clone(), path[..path.len() - 1].to_vec());
        }
        file
    };
    let files = BTreeMap::from_iter(sources.iter().map(|(module, source)| (module.clone(), parse(source))));
    let imports = |(module, file): (&Module, &File)| {
        let others = file.paths.iter().filter_map(|path| resolve(&files, module, path)).filter(|other| other != module);
        (module.join("::"), BTreeSet::from_iter(others.map(|other| other.join("::"))))
    };
    let mut left = BTreeMap::from_iter(files.iter().map(imports));
    while let Some(leaf) = left.iter().find(|(_, imports)| imports.is_empty()).map(|(name, _)| name.clone()) {
        left.remove(&leaf);
        left.values_mut().for_each(|imports| _ = imports.remove(&leaf));
    }
    left
}

#[test]
fn imports_run_one_way() {
    for name in ["model", "planner"] {
        let mut sources = BTreeMap::new();
        read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"), &[], &mut sources);
        assert!(sources.len() > 30);
        assert_eq!(in_or_above_circles(&sources), BTreeMap::new(), "in the {name}");
    }
}

#[test]
fn a_circle_is_found_through_a_re_export_and_through_a_modules_name() {
    let circles = |second: &str| {
        let files = [
            (vec![], "pub use a::A;"),
            (vec!["a".to_owned()], "use crate::b; pub struct A(b::B);"),
            (vec!["b".to_owned()], second),
        ];
        in_or_above_circles(&files.into_iter().map(|(module, source)| (module, source.to_owned())).collect()).len()
    };
    assert_eq!([circles("pub struct B;"), circles("use crate::A; pub struct B(Box<A>);")], [0, 3]);
}
