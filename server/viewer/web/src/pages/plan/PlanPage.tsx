import { Link } from "wouter";
import { usePlan } from "../../api/queries";
import type { Bar } from "../../api/schema";
import { Chart } from "../../charts/Chart";
import { few, number, shortTime } from "../../format";
import { Clip } from "../../ui/Clip";
import { Choice, Pager } from "../../ui/controls";
import { Page, Panel } from "../../ui/layout";
import { periods } from "../../ui/periods";
import { Empty, Loaded } from "../../ui/states";
import { Row, Table, type Column } from "../../ui/Table";
import { jobPath, useUrl } from "../../url";
import { nodesPath } from "../nodes/selection";
import { KINDS, ROW_PX, rowsOf, timeline } from "./timeline";

const PAGE_SIZE = 50;
/** The legend, the axis and the zoom slider. */
const MARGINS_PX = 104;

const COLUMNS: Column<Bar>[] = [
  { title: "Id", cell: ({ id, kind }) => (kind === "reservation" ? id : <Link href={jobPath(id)}>{id}</Link>) },
  { title: "Kind", cell: (bar) => KINDS[bar.kind] },
  { title: "Name", cell: (bar) => <Clip text={bar.name} /> },
  { title: "User", cell: (bar) => <Clip text={bar.user} /> },
  { title: "Nodes", cell: ({ nodes }) => nodes.length > 0 && <Link href={nodesPath(nodes)}>{few(nodes, 2)}</Link> },
  { title: "CPUs", isNumber: true, cell: (bar) => number(bar.cpus) },
  { title: "Start", isNumber: true, cell: (bar) => shortTime(bar.start) },
  { title: "End", isNumber: true, cell: (bar) => shortTime(bar.end) },
];

export function PlanPage() {
  const url = useUrl();
  const plan = usePlan({ offset: url.get("offset"), limit: PAGE_SIZE });
  const seconds = Number(url.get("seconds"));
  return (
    <Page
      title="Plan"
      note="Planned starts, reservations and running jobs. A job’s bar ends with its walltime."
      actions={
        <>
          {plan.data && <Pager total={plan.data.total} size={PAGE_SIZE} />}
          <Choice label="Period" name="seconds" options={[["", "Until all have ended"], ...periods("Next")]} />
        </>
      }
    >
      <Loaded query={plan}>
        {(answer) =>
          answer.total === 0 ? (
            <div className="panel">
              <Empty title="Nothing runs, and nothing is planned">
                Submit a job with <code>qsub</code>, or reserve nodes with <code>pbs_rsub</code>.
              </Empty>
            </div>
          ) : (
            <>
              <Chart
                title="Timeline"
                height={rowsOf(answer.bars).length * ROW_PX + MARGINS_PX}
                option={(palette) => timeline(answer, seconds, palette)}
              />
              <Panel title="On the timeline">
                <Table label="Plan" columns={COLUMNS}>
                  {answer.bars.map((bar) => (
                    <Row key={`${bar.kind} ${bar.id} ${bar.start}`} item={bar} columns={COLUMNS} />
                  ))}
                </Table>
              </Panel>
            </>
          )
        }
      </Loaded>
    </Page>
  );
}
