import { Link } from "wouter";
import type { Job, JobKey } from "../../api/schema";
import { capital, few, number, shortTime } from "../../format";
import { StateBadge } from "../../ui/Badge";
import { Clip } from "../../ui/Clip";
import type { Column } from "../../ui/Table";
import { withQuery } from "../../url";
import { JobMarks, JobUsage, RESOURCES, subjobCounts } from "./resources";

export type JobColumn = Column<Job, JobKey>;

function Name({ job }: { job: Job }) {
  return (
    <>
      <span className="inline">
        <Clip text={job.name} />
        <JobMarks job={job} />
      </span>
      {job.account && <Clip text={job.account} className="minor" />}
      {job.subjobs && <span className="minor">{subjobCounts(job)}</span>}
    </>
  );
}

function Nodes({ nodes, selected }: { nodes: string[]; selected: string[] }) {
  const hits = nodes.filter((node) => selected.includes(node));
  return hits.length > 0 ? <mark>{few(hits, 2, nodes.length)}</mark> : few(nodes, 1);
}

/** All but the id's, which also folds an array. */
export function jobColumns(selectedNodes: string[], hasFinished: boolean): JobColumn[] {
  const times = hasFinished ? (["started", "ended"] as const) : (["submitted"] as const);
  return [
    { title: "Name", sort: "name", cell: (job) => <Name job={job} /> },
    {
      title: "User",
      sort: "user",
      cell: ({ user }) => (
        <Link className="quiet" href={withQuery("/jobs", { user, scope: hasFinished ? "all" : "" })}>
          <Clip text={user} />
        </Link>
      ),
    },
    { title: "Queue", sort: "queue", cell: (job) => job.queue },
    { title: "State", sort: "state", cell: (job) => <StateBadge state={job.state} /> },
    ...RESOURCES.flatMap((resource): JobColumn[] => [
      {
        title: resource.title,
        sort: resource.asked,
        isNumber: true,
        cell: (job) => resource.format(job[resource.asked]),
      },
      {
        title: `${resource.title} used`,
        sort: resource.used,
        isNumber: true,
        cell: (job) => <JobUsage job={job} resource={resource} />,
      },
    ]),
    { title: "GPUs", sort: "gpus", isNumber: true, cell: (job) => number(job.gpus || null) },
    { title: "Nodes", cell: (job) => <Nodes nodes={job.nodes} selected={selectedNodes} /> },
    ...times.map((sort): JobColumn => ({
      title: capital(sort),
      sort,
      isNumber: true,
      cell: (job) => shortTime(job[sort]),
    })),
  ];
}
