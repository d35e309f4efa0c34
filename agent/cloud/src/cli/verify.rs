//! `verify`.

use anyhow::{Result, ensure};

use super::nodes::Scope;
use crate::audit::examine;
use crate::db::params;

pub fn run(args: &Scope) -> Result<()> {
    const COLUMNS: &[&str] = &["/site_id", "/node_id", "/finding", "/range", "/meaning"];
    let (db, beside) = (args.storage.open()?, args.storage.open()?);
    let names =
        "SELECT site_id, node_id FROM nodes WHERE site_id = coalesce(?1, site_id) ORDER BY 1, 2";
    let mut sheet = args.style.sheet(COLUMNS, &[])?;
    let mut faults = 0;
    for name in db.all(names, &params![args.site])? {
        for finding in examine(&db, &beside, &name)? {
            faults += usize::from(finding.is_fault());
            sheet.row(&finding)?;
        }
    }
    sheet.finish()?;
    ensure!(faults == 0, "the record is not whole: {faults} of the findings are faults");
    Ok(())
}
