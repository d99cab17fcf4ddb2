import type { Job, UsagePoint } from "../../api/schema";
import { TimeChart } from "../../charts/TimeChart";
import { Panel } from "../../ui/layout";
import { Empty } from "../../ui/states";
import { JobUsage, RESOURCES } from "../jobs/resources";

const MEASURES = { cpu: "Used on average", mem: "Used at its peak", time: "Used of its walltime" };

export function UsageCards({ job }: { job: Job }) {
  return (
    <div className="columns thirds">
      {RESOURCES.map((resource) => {
        const { title, flag, asked, used, format } = resource;
        const request =
          job[asked] == null
            ? "None requested"
            : `${format(job[asked])} ${job.presses[flag] ? "by default" : "requested"}${job.subjobs ? " for each subjob" : ""}`;
        return (
          <Panel key={title} title={title} actions={request}>
            {job[used] != null && (
              <div className="supply">
                <JobUsage job={job} resource={resource} />
              </div>
            )}
            <p className="muted">
              {job.subjobs
                ? "Each subjob shows its own use."
                : job[used] == null
                  ? "No use reported."
                  : `${MEASURES[flag]}.`}
              {job.wastes[flag] && " Asking for less would let such a job start sooner."}
              {job.presses[flag] && " It is at its default limit: ask for what it needs."}
            </p>
          </Panel>
        );
      })}
    </div>
  );
}

export function UsageCharts({ job, usage }: { job: Job; usage: UsagePoint[] }) {
  if (!job.started || job.subjobs) return null;
  if (usage.length === 0) {
    return (
      <div className="panel">
        <Empty title="No usage to plot">
          {job.ended ? "The job was too short, or ended too long ago." : "Its node has not reported yet."}
        </Empty>
      </div>
    );
  }
  const times = usage.map((point) => point.time);
  return (
    <div className="columns">
      <TimeChart
        title="CPUs over time"
        name="Used"
        times={times}
        values={usage.map((point) => point.cpus)}
        requested={job.cpus}
      />
      <TimeChart
        title="Memory over time"
        name="Used"
        times={times}
        values={usage.map((point) => point.mem)}
        requested={job.mem}
        isBytes
      />
    </div>
  );
}
