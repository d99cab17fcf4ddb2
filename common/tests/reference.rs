//! `docs/attributes.md` is generated from the attribute and resource tables.

use std::{env, fmt::Write, fs};

use qorum_common::{
    attribute::{self, Object, Privilege, Until, policy},
    priority::{self, Definition},
    resource::{self, Role},
};

fn page() -> Result<String, std::fmt::Error> {
    let mut page = String::from(
        "# Attributes and resources\n\n\
         Generated from the tables in `common/`: `UPDATE_DOCS=1 cargo test -p qorum-common` rewrites it.\n\n\
         `qsub` and `qalter` set a job's attributes, `pbs_rsub` and `pbs_ralter` a reservation's, and `qmgr` the\n\
         others. A manager may do all that an operator may, and an operator all that an owner may.\n",
    );
    let own = |object| match attribute::table(object) {
        table if [Object::Queue, Object::Server].contains(&object) => {
            &table[..table.len() - policy::TABLE.len()]
        }
        table => table,
    };
    let objects = [
        ("Job", Object::Job),
        ("Queue", Object::Queue),
        ("Node", Object::Node),
        ("Server", Object::Server),
        ("Scheduler", Object::Sched),
        ("Reservation", Object::Reservation),
        ("Site resource", Object::Resource),
    ];
    let mut tables = Vec::from(objects.map(|(title, object)| (title, own(object))));
    tables.insert(4, ("Server and queue", policy::TABLE));
    for (title, table) in tables {
        writeln!(page, "\n## {title}\n\n| Attribute | Set by | Default | Meaning |\n|---|---|---|---|")?;
        for attribute in table {
            let writer = match (attribute.writer, attribute.until) {
                (Privilege::System, _) => String::new(),
                (writer, Until::Finished) => format!("{writer:?}"),
                (writer, Until::Started) => format!("{writer:?}, until it starts"),
                (_, Until::Submitted) if title == "Reservation" => "`pbs_rsub`".into(),
                (_, Until::Submitted) => "`qsub`".into(),
            };
            let default = attribute.default.map(|default| format!("`{default}`")).unwrap_or_default();
            let hidden = if attribute.reader > Privilege::Anyone { " Hidden from other users." } else { "" };
            writeln!(
                page,
                "| `{}` | {} | {default} | {}{hidden} |",
                attribute.name,
                writer.to_lowercase(),
                attribute.meaning
            )?;
        }
    }
    writeln!(page, "\n## Resources\n\n| Resource | Asked for | Meaning |\n|---|---|---|")?;
    for (resource, meaning) in resource::TABLE.iter().zip(resource::MEANINGS) {
        let asked = match resource.role {
            Role::Consumed | Role::Matched | Role::Layout | Role::Limited => "in a chunk",
            Role::JobWide | Role::Shape | Role::Pooled | Role::Offered => "for the job",
            Role::Reported => "only shown",
        };
        writeln!(page, "| `{}` | {asked} | {meaning} |", resource.name)?;
    }
    writeln!(
        page,
        "\n## Terms of the priority\n\n| Term | Part of | Weight | Cap | Value |\n|---|---|--:|--:|---|"
    )?;
    for Definition { term, part, weight, cap, meaning } in &priority::TERMS {
        let cap = if cap.is_finite() { cap.to_string() } else { String::new() };
        let part = part.map_or("", |part| part.name());
        writeln!(page, "| `{}` | {part} | {weight} | {cap} | {meaning} |", term.name())?;
    }
    Ok(page)
}

#[test]
fn the_attribute_reference_matches_the_tables() {
    // Tests run in their package's folder.
    let (path, page) = ("../docs/attributes.md", page().unwrap());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run UPDATE_DOCS=1 cargo test -p qorum-common");
}
