import { ChevronDown, ChevronRight } from "lucide-react";
import { useState, type ReactNode } from "react";
import { Link } from "wouter";
import { useJobs } from "../../api/queries";
import type { Job } from "../../api/schema";
import { number } from "../../format";
import { Row, Table } from "../../ui/Table";
import { jobPath, withQuery } from "../../url";
import { jobColumns, type JobColumn } from "./columns";
import { arrayOf } from "./resources";

const SUBJOBS_SHOWN = 20;

interface Props {
  label: string;
  jobs: Job[];
  /** Nodes to highlight, joined by commas. */
  node?: string;
  hasFinished?: boolean;
  isSortable?: boolean;
}

export function JobTable({ label, jobs, node, hasFinished = false, isSortable }: Props) {
  const [open, setOpen] = useState<Record<string, boolean>>({});
  const idCell = ({ id, subjobs }: Job) => (
    <span className="inline">
      <Link href={jobPath(id)}>{id}</Link>
      {subjobs && (
        <button
          className="icon fold"
          aria-label={`Subjobs of ${id}`}
          aria-expanded={open[id] ?? false}
          onClick={() => setOpen({ ...open, [id]: !open[id] })}
        >
          {open[id] ? <ChevronDown /> : <ChevronRight />}
        </button>
      )}
    </span>
  );
  const columns: JobColumn[] = [
    { title: "Job", sort: "id", cell: idCell },
    ...jobColumns(node?.split(",") ?? [], hasFinished),
  ];
  return (
    <Table label={label} columns={columns} sorting={isSortable ? { sort: "id", order: "desc" } : undefined}>
      {jobs.flatMap((job) => [
        <Row key={job.id} item={job} columns={columns} />,
        open[job.id] && <Subjobs key={`${job.id} subjobs`} array={job} columns={columns} />,
      ])}
    </Table>
  );
}

function Subjobs({ array, columns }: { array: Job; columns: JobColumn[] }) {
  const filters = { array: arrayOf(array), scope: "all" };
  const { data, error } = useJobs({ ...filters, limit: SUBJOBS_SHOWN });
  const remark = (text: ReactNode) => (
    <tr className="subjob muted">
      <td colSpan={columns.length}>{text}</td>
    </tr>
  );
  if (!data) return remark(error?.message ?? "Loading…");
  if (data.total === 0) return remark("No subjob has started.");
  return (
    <>
      {data.jobs.map((job) => (
        <Row key={job.id} item={job} columns={columns} className="subjob" />
      ))}
      {data.total > SUBJOBS_SHOWN &&
        remark(<Link href={withQuery("/jobs", filters)}>All {number(data.total)} started subjobs</Link>)}
    </>
  );
}
