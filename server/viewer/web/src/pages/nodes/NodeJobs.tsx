import { Link } from "wouter";
import { useJobs } from "../../api/queries";
import { count, few } from "../../format";
import { Panel } from "../../ui/layout";
import { Empty, Loaded } from "../../ui/states";
import { withQuery } from "../../url";
import { JobTable } from "../jobs/JobTable";

const JOBS_SHOWN = 25;

/** The jobs on the nodes in `node`, or else all that run. */
export function NodeJobs({ node }: { node: string }) {
  const filters = node ? { node } : { state: "running,begun" };
  const page = useJobs({ ...filters, limit: JOBS_SHOWN });
  const total = page.data?.total ?? 0;
  const title = node ? "Jobs on the selected nodes" : "Jobs on all nodes";
  return (
    <Panel
      title={title}
      note={
        count(total, "job") +
        (node && ` on ${few(node.split(","), 6)}`) +
        (total > JOBS_SHOWN ? `; these are the newest ${JOBS_SHOWN}` : "")
      }
      actions={<Link href={withQuery("/jobs", filters)}>Open in Jobs</Link>}
    >
      <Loaded query={page}>
        {({ jobs }) =>
          total === 0 ? <Empty title="No jobs run here" /> : <JobTable label={title} jobs={jobs} node={node} />
        }
      </Loaded>
    </Panel>
  );
}
