//! The items that Intel's headers hold and the YAML does not: they follow from it by rule.

use std::collections::{HashMap, HashSet};

use crate::{
    Availability, Field, Function, Item, Kind, Namespace, Origin, Role, Signature, Snapshot,
    Struct, Table, Type, Version, snake_case, stem,
};

/// The classes of `ze_callbacks_t`, which is frozen at the functions of 1.0.
const CALLBACK_CLASSES: &str = "Global Driver Device Context CommandQueue CommandList Fence \
    EventPool Event Image Module ModuleBuildLog Kernel Sampler PhysicalMem Mem VirtualMem";

/// Adds the derived items, and returns the functions of `ze_callbacks_t` in its order.
pub(super) fn add(snapshot: &mut Snapshot) -> Vec<String> {
    let functions = snapshot
        .items
        .iter()
        .filter(|item| item.function().is_some());
    let functions: HashMap<_, _> = functions.map(|item| (item.name.as_str(), item)).collect();
    let mut extra = Vec::new();
    for section in snapshot.tables.chunk_by(|a, b| a.namespace == b.namespace) {
        extra.extend(section.iter().flat_map(|it| table(it, &functions)));
        extra.extend(table_sets(section));
    }
    extra.push(handle_header(&snapshot.tables));
    let traced = callbacks(&snapshot.tables, &functions, &mut extra);
    extra.extend(snapshot.items.iter().filter_map(register));

    let taken: HashSet<_> = snapshot.items.iter().map(|it| it.name.clone()).collect();
    for item in std::mem::take(&mut snapshot.items).into_iter().chain(extra) {
        let derived_from_function = item
            .function()
            .map(|it| derived_from_function(&item, &it.signature, &taken));
        snapshot.items.push(item);
        snapshot
            .items
            .extend(derived_from_function.into_iter().flatten());
    }
    traced
}

fn pointer_name(function: &Item, suffix: &str) -> String {
    format!(
        "{}_pfn{}{suffix}_t",
        function.namespace.prefix(),
        stem(&function.name)
    )
}

/// An item that shares the file and the versions of the function that it is derived from.
fn derived_item(function: &Item, role: Role, name: String, kind: Kind) -> Item {
    Item {
        availability: function.availability,
        extension: function.extension.clone(),
        location: function.location.clone(),
        ..item(
            function.namespace,
            &function.file,
            role,
            &function.name,
            name,
            kind,
        )
    }
}

fn item(namespace: Namespace, file: &str, role: Role, of: &str, name: String, kind: Kind) -> Item {
    Item {
        name,
        namespace,
        file: file.to_owned(),
        availability: Availability::default(),
        replacement: None,
        extension: None,
        kind,
        origin: Origin::Derived {
            role,
            of: of.to_owned(),
        },
        location: None,
    }
}

fn structure(members: impl IntoIterator<Item = Field>) -> Kind {
    Kind::Struct(Struct {
        members: members.into_iter().collect(),
        ..Struct::default()
    })
}

fn signature<const N: usize>(returns: &str, params: [(&str, Type); N]) -> Signature {
    let params = params.map(|(name, ty)| Field::new(name, ty)).into();
    Signature {
        returns: Type::named(returns),
        stdcall: false,
        params,
    }
}

/// A function's pointer type and, if it can be traced, its params struct and callback type.
fn derived_from_function(function: &Item, own: &Signature, taken: &HashSet<String>) -> Vec<Item> {
    let pointer = Kind::Callback(own.clone());
    let pointer = derived_item(function, Role::Pointer, pointer_name(function, ""), pointer);
    if !function.is_driver_function() {
        return vec![pointer];
    }
    let words = snake_case(stem(&function.name));
    let prefix = function.namespace.prefix();
    let mut params = format!("{prefix}_{words}_params_t");
    // Intel derives none for Sysman and the tools, so the spec is free to use the name there.
    if taken.contains(&params) {
        params = format!("{prefix}_{words}_call_params_t");
    }
    let members = own
        .params
        .iter()
        .map(|it| Field::new(format!("p{}", it.name), it.ty.clone().pointer()));
    let mut callback = signature(
        "void",
        [
            ("params", Type::named(&params).pointer()),
            ("result", own.returns.clone()),
            ("pTracerUserData", Type::named("void").pointer()),
            (
                "ppTracerInstanceUserData",
                Type::named("void").pointer().pointer(),
            ),
        ],
    );
    callback.params.retain(|field| !field.ty.is("void"));
    vec![
        pointer,
        derived_item(function, Role::Params, params, structure(members)),
        derived_item(
            function,
            Role::Callback,
            pointer_name(function, "Cb"),
            Kind::Callback(callback),
        ),
    ]
}

fn register(function: &Item) -> Option<Item> {
    function
        .function()
        .filter(|_| matches!(function.namespace, Namespace::Ze | Namespace::Zer))?;
    let kind = Kind::Function(Function::new(signature(
        "ze_result_t",
        [
            ("hTracer", Type::named("zel_tracer_handle_t")),
            ("callback_type", Type::named("zel_tracer_reg_t")),
            (
                &format!("pfn{}Cb", stem(&function.name)),
                Type::named(pointer_name(function, "Cb")),
            ),
        ],
    )));
    let name = format!("zelTracer{}RegisterCallback", stem(&function.name));
    let file = format!("register_{}", function.file);
    Some(Item {
        namespace: Namespace::Zel,
        file,
        ..derived_item(function, Role::Register, name, kind)
    })
}

/// A table's struct and its getter.
fn table(table: &Table, functions: &HashMap<&str, &Item>) -> [Item; 2] {
    let slot = |name: &String| {
        let function = functions[name.as_str()];
        let field = Field::new(
            table.slot_name(name),
            Type::named(pointer_name(function, "")),
        );
        Field {
            availability: function.availability,
            location: function.location.clone(),
            ..field
        }
    };
    let slots: Vec<Field> = table.functions.iter().map(slot).collect();
    let since = slots
        .iter()
        .map(|slot| slot.availability.since)
        .min()
        .unwrap_or_default();
    let location = slots.first().and_then(|slot| slot.location.clone());
    let getter = Function::new(signature(
        "ze_result_t",
        [
            ("version", Type::named("ze_api_version_t")),
            ("pDdiTable", Type::named(table.name()).pointer()),
        ],
    ));
    let items = [
        (Role::Table, table.name(), structure(slots)),
        (Role::Getter, table.getter(), Kind::Function(getter)),
    ];
    items.map(|(role, name, kind)| Item {
        availability: Availability::since(since),
        location: location.clone(),
        ..item(table.namespace, "dispatch", role, &table.class, name, kind)
    })
}

/// The structs that hold all tables of a namespace, by value and by pointer.
fn table_sets(tables: &[Table]) -> [Item; 2] {
    let (namespace, prefix) = (tables[0].namespace, tables[0].namespace.prefix());
    let by_value = tables
        .iter()
        .map(|it| Field::new(&it.class, Type::named(it.name())));
    let by_pointer = by_value.clone().map(|it| Field {
        ty: it.ty.pointer(),
        ..it
    });
    let header = [
        Field::new("version", Type::named("ze_api_version_t")),
        Field::new("isValidFlag", Type::named("uint8_t")),
    ];
    [
        (Role::Tables, "", structure(by_value)),
        (
            Role::DriverTables,
            "_driver",
            structure(header.into_iter().chain(by_pointer)),
        ),
    ]
    .map(|(role, suffix, kind)| {
        item(
            namespace,
            "dispatch",
            role,
            prefix,
            format!("{prefix}_dditable{suffix}_t"),
            kind,
        )
    })
}

fn handle_header(tables: &[Table]) -> Item {
    let pointers = [
        ("pCore", Namespace::Ze),
        ("pTools", Namespace::Zet),
        ("pSysman", Namespace::Zes),
        ("pRuntime", Namespace::Zer),
    ];
    let members = pointers.map(|(name, namespace)| {
        let exists = tables.iter().any(|table| table.namespace == namespace);
        let tables = format!("{}_dditable_driver_t", namespace.prefix());
        Field::new(
            name,
            Type::named(if exists { &tables } else { "void" }).pointer(),
        )
    });
    let name = "ze_handle_t".to_owned();
    item(
        Namespace::Ze,
        "dispatch",
        Role::HandleHeader,
        "ze",
        name,
        structure(members),
    )
}

/// Adds `ze_callbacks_t` and its parts to `items`, and returns its functions.
fn callbacks(
    tables: &[Table],
    functions: &HashMap<&str, &Item>,
    items: &mut Vec<Item>,
) -> Vec<String> {
    let (mut traced, mut classes) = (Vec::new(), Vec::new());
    let mut add = |of: &str, name: &str, kind| {
        items.push(item(
            Namespace::Ze,
            "callbacks",
            Role::Callbacks,
            of,
            name.to_owned(),
            kind,
        ));
    };
    for class in CALLBACK_CLASSES.split(' ') {
        let is_class = |table: &&Table| table.namespace == Namespace::Ze && table.class == class;
        let Some(table) = tables.iter().find(is_class) else {
            continue;
        };
        let all = table.functions.iter().map(|name| functions[name.as_str()]);
        let first = all.filter(|function| function.availability.since == Version::FIRST);
        traced.extend(first.clone().map(|function| function.name.clone()));
        let members = first.map(|it| {
            Field::new(
                table.slot_name(&it.name) + "Cb",
                Type::named(pointer_name(it, "Cb")),
            )
        });
        let name = format!("ze_{}_callbacks_t", snake_case(class));
        add(class, &name, structure(members));
        classes.push(Field::new(class, Type::named(name)));
    }
    add("ze", "ze_callbacks_t", structure(classes));
    traced
}
