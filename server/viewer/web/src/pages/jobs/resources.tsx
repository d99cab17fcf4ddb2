import type { Job, JobKey, Resources } from "../../api/schema";
import { bytes, duration, number } from "../../format";
import { MarkTag, Usage } from "../../ui/marks";

/** What a job asks for and is measured in. `asked` and `used` name both its fields and the keys to sort by. */
export const RESOURCES = [
  { title: "CPUs", flag: "cpu", asked: "cpus", used: "cpus_used", format: number },
  { title: "Memory", flag: "mem", asked: "mem", used: "mem_used", format: bytes },
  { title: "Time", flag: "time", asked: "walltime", used: "walltime_used", format: duration },
] as const satisfies { title: string; flag: keyof Resources; asked: JobKey; used: JobKey; format: unknown }[];

export function JobUsage({ job, resource }: { job: Job; resource: (typeof RESOURCES)[number] }) {
  const { flag, asked, used, format } = resource;
  const mark = job.presses[flag] ? "pressing" : job.wastes[flag] ? "wasteful" : undefined;
  return <Usage used={job[used]} of={job[asked]} format={format} mark={mark} />;
}

export function JobMarks({ job }: { job: Job }) {
  return (
    <>
      {Object.values(job.wastes).includes(true) && <MarkTag mark="wasteful" />}
      {Object.values(job.presses).includes(true) && <MarkTag mark="pressing" />}
    </>
  );
}

/** The number of the array that an array or a subjob belongs to. */
export const arrayOf = (job: Job) => /^(\d+)\[/.exec(job.id)?.[1];

export function subjobCounts({ subjobs }: Job) {
  return (
    subjobs &&
    `${number(subjobs.running)} running, ${number(subjobs.queued)} queued, ${number(subjobs.finished)} finished`
  );
}
