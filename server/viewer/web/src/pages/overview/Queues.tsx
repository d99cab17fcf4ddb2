import { Link } from "wouter";
import type { JobState, Queue } from "../../api/schema";
import { capital, duration, number } from "../../format";
import { Badge } from "../../ui/Badge";
import { Panel } from "../../ui/layout";
import { Row, Table, type Column } from "../../ui/Table";
import { withQuery } from "../../url";
import { LIVE_STATES } from "../jobs/states";

const ALWAYS_SHOWN: JobState[] = ["running", "queued", "held"];

function JobCount({ jobs = 0, ...filters }: { jobs?: number; state: JobState; queue?: string }) {
  return jobs ? <Link href={withQuery("/jobs", filters)}>{number(jobs)}</Link> : <span className="muted">0</span>;
}

function Status({ queue }: { queue: Queue }) {
  const faults = [!queue.is_enabled && "takes no jobs", !queue.is_started && "starts no jobs"].filter(Boolean);
  return <Badge tone={faults.length > 0 ? "warn" : "good"}>{capital(faults.join(", ") || "open")}</Badge>;
}

export function Queues({ queues }: { queues: Queue[] }) {
  const total = (state: JobState) => queues.reduce((sum, queue) => sum + (queue.jobs[state] ?? 0), 0);
  const states = LIVE_STATES.filter((state) => ALWAYS_SHOWN.includes(state) || total(state) > 0);
  const columns: Column<Queue>[] = [
    { title: "Queue", cell: ({ name }) => <Link href={withQuery("/jobs", { queue: name })}>{name}</Link> },
    { title: "Status", cell: (queue) => <Status queue={queue} /> },
    ...states.map((state) => ({
      title: capital(state),
      isNumber: true,
      cell: (queue: Queue) => <JobCount jobs={queue.jobs[state]} state={state} queue={queue.name} />,
    })),
    { title: "Median wait", isNumber: true, cell: ({ waits }) => duration(waits.median) },
    { title: "Longest wait", isNumber: true, cell: ({ waits }) => duration(waits.longest) },
  ];
  return (
    <Panel title="Jobs by queue">
      <Table label="Queues" columns={columns}>
        {queues.map((queue) => (
          <Row key={queue.name} item={queue} columns={columns} />
        ))}
        {queues.length > 1 && (
          <tr className="total">
            <td colSpan={2}>All queues</td>
            {states.map((state) => (
              <td key={state} className="number">
                <JobCount jobs={total(state)} state={state} />
              </td>
            ))}
            <td colSpan={2} />
          </tr>
        )}
      </Table>
    </Panel>
  );
}
