import { Link } from "wouter";
import type { Mark, User, UserKey } from "../../api/schema";
import { bytes, number, percent } from "../../format";
import { Clip } from "../../ui/Clip";
import { MarkTag, Usage } from "../../ui/marks";
import type { Column } from "../../ui/Table";
import { withQuery } from "../../url";

type UserColumn = Column<User, UserKey>;

function figure(title: string, sort: Exclude<UserKey, "name">, format = number): UserColumn {
  return { title, sort, isNumber: true, cell: (user) => format(user[sort]) };
}

function usage(title: string, of: "cpus" | "mem", format = number): UserColumn {
  return { title, isNumber: true, cell: (user) => <Usage used={user[`${of}_used`]} of={user[of]} format={format} /> };
}

function Marked({ user, mark }: { user: User; mark: Mark }) {
  if (user[mark] === 0) return null;
  return (
    <Link className="quiet" href={withQuery("/jobs", { user: user.name, mark, scope: "all" })}>
      <MarkTag mark={mark}>
        {number(user[mark])} {mark}
      </MarkTag>
    </Link>
  );
}

function Share({ user: { share, share_target } }: { user: User }) {
  return (
    <>
      {percent(share)}
      {share_target != null && (
        <span className="minor">
          {share > share_target ? "over" : "within"} {percent(share_target)}
        </span>
      )}
    </>
  );
}

export const USER_COLUMNS: UserColumn[] = [
  {
    title: "User",
    sort: "name",
    cell: ({ name }) => (
      <Link href={withQuery("/jobs", { user: name })}>
        <Clip text={name} />
      </Link>
    ),
  },
  {
    title: "Marked jobs",
    sort: "wasteful",
    isNumber: true,
    cell: (user) => (
      <span className="stack">
        <Marked user={user} mark="wasteful" />
        <Marked user={user} mark="pressing" />
      </span>
    ),
  },
  figure("Running", "running"),
  figure("Waiting", "waiting"),
  figure("Finished", "finished"),
  figure("CPUs held", "cpus"),
  usage("CPUs used", "cpus"),
  figure("Memory held", "mem", bytes),
  usage("Memory used", "mem", bytes),
  figure("CPU-hours", "cpu_hours"),
  figure("CPU-hours wasted", "cpu_hours_wasted"),
  figure("GiB-hours", "mem_hours"),
  figure("GiB-hours wasted", "mem_hours_wasted"),
  { title: "Fairshare", sort: "share", isNumber: true, cell: (user) => <Share user={user} /> },
];
