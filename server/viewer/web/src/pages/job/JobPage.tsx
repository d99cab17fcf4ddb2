import { Link } from "wouter";
import { useJob } from "../../api/queries";
import type { Job, JobDetail, JobState } from "../../api/schema";
import { few, time } from "../../format";
import { StateBadge } from "../../ui/Badge";
import { Facts, Page, Panel } from "../../ui/layout";
import { Loaded } from "../../ui/states";
import { jobPath, withQuery } from "../../url";
import { arrayOf, JobMarks, subjobCounts } from "../jobs/resources";
import { nodesPath } from "../nodes/selection";
import { OutlookPanel } from "./OutlookPanel";
import { UsageCards, UsageCharts } from "./usage";

const WAITING: JobState[] = ["queued", "held", "waiting"];
const TIME_ATTRIBUTE = /^([cemqs]time|obittime|Execution_Time|estimated\.start_time)$/;

export function JobPage({ id }: { id: string }) {
  const detail = useJob(id);
  return (
    <Page
      title={`Job ${id}`}
      note={detail.data && <Subtitle job={detail.data.job} />}
      actions={<Link href="/jobs">All jobs</Link>}
    >
      <Loaded query={detail}>{(answer) => <Detail detail={answer} />}</Loaded>
    </Page>
  );
}

function Subtitle({ job }: { job: Job }) {
  return (
    <span className="subtitle">
      <strong>{job.name}</strong>
      <StateBadge state={job.state} />
      <JobMarks job={job} />
    </span>
  );
}

function Detail({ detail: { job, comment, usage, events, attributes } }: { detail: JobDetail }) {
  const shown = Object.entries(attributes).map(
    ([name, value]) => [name, TIME_ATTRIBUTE.test(name) && /^\d+$/.test(value) ? time(Number(value)) : value] as const,
  );
  return (
    <>
      {(WAITING.includes(job.state) || (job.state === "begun" && Boolean(job.subjobs?.queued))) && (
        <OutlookPanel id={job.id} />
      )}
      <UsageCards job={job} />
      <UsageCharts job={job} usage={usage} />
      <div className="columns">
        <Summary job={job} comment={comment} />
        <Panel title="Events">
          {events.length === 0 && <p className="muted">None are kept for this job.</p>}
          <ol className="events">
            {events.map((event, index) => (
              <li key={index}>
                <span className="muted">{time(event.time)}</span> <span>{event.text}</span>
              </li>
            ))}
          </ol>
        </Panel>
      </div>
      <details className="panel">
        <summary>
          All attributes, as in <code>qstat -f</code>
        </summary>
        <Facts className="facts attributes" of={Object.fromEntries(shown)} />
      </details>
    </>
  );
}

function Summary({ job, comment }: { job: Job; comment: string }) {
  const { user, queue, nodes } = job;
  const array = arrayOf(job);
  return (
    <Panel title="Details">
      <Facts
        of={{
          Comment: comment,
          User: <Link href={withQuery("/jobs", { user })}>{user}</Link>,
          Queue: <Link href={withQuery("/jobs", { queue })}>{queue}</Link>,
          Account: job.account,
          Nodes: nodes.length > 0 && <Link href={nodesPath(nodes)}>{few(nodes, 24)}</Link>,
          GPUs: job.gpus || null,
          Array: array && !job.subjobs && <Link href={jobPath(`${array}[]`)}>{array}[]</Link>,
          Subjobs: job.subjobs && <Link href={withQuery("/jobs", { array, scope: "all" })}>{subjobCounts(job)}</Link>,
          Submitted: time(job.submitted),
          Started: job.started && time(job.started),
          Ended: job.ended && time(job.ended),
          "Exit status": job.exit_status,
        }}
      />
    </Panel>
  );
}
