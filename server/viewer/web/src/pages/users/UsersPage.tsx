import type { EChartsOption } from "echarts";
import { useUsers } from "../../api/queries";
import type { User } from "../../api/schema";
import { Chart } from "../../charts/Chart";
import { axis, type Palette } from "../../charts/look";
import { number } from "../../format";
import { Choice, ExportCsv, Pager, SearchBox } from "../../ui/controls";
import { Page } from "../../ui/layout";
import { periods, WEEK } from "../../ui/periods";
import { Empty, Loaded } from "../../ui/states";
import { Row, Table } from "../../ui/Table";
import { useUrl } from "../../url";
import { USER_COLUMNS } from "./columns";

const PAGE_SIZE = 25;

export function UsersPage() {
  const url = useUrl();
  const filters = url.pick("q", "seconds", "sort", "order");
  const page = useUsers({ ...filters, offset: url.get("offset"), limit: PAGE_SIZE });
  return (
    <Page
      title="Users"
      note="Who asks for what, and who uses it."
      actions={<ExportCsv path="/users" filters={filters} />}
    >
      <div className="controls" role="search">
        <SearchBox label="Search users" hint="User name" />
        <Choice label="Period" name="seconds" initial={String(WEEK)} options={periods("Last")} />
      </div>
      <Loaded query={page}>
        {({ users, total }) =>
          total === 0 ? (
            <div className="panel">
              <Empty title={filters.q ? "No users match" : "No users yet"}>
                A user is listed who has a live job, or one that ended in the period.
              </Empty>
            </div>
          ) : (
            <>
              <div className="panel">
                <Table label="Users" columns={USER_COLUMNS} sorting={{ sort: "cpu_hours_wasted", order: "desc" }}>
                  {users.map((user) => (
                    <Row key={user.name} item={user} columns={USER_COLUMNS} />
                  ))}
                </Table>
                <div className="foot">
                  <p className="legend">
                    Hours are of running jobs and those that ended in the period, with memory at its peak. Fairshare is
                    the user’s part of recent usage.
                  </p>
                  <Pager total={total} size={PAGE_SIZE} />
                </div>
              </div>
              <div className="columns">
                <HoursChart title="CPU-hours" users={users} of="cpu_hours" />
                <HoursChart title="GiB-hours of memory" users={users} of="mem_hours" />
              </div>
            </>
          )
        }
      </Loaded>
    </Page>
  );
}

function HoursChart({ title, users, of }: { title: string; users: User[]; of: "cpu_hours" | "mem_hours" }) {
  const bars = (part: "used" | "wasted") => ({
    type: "bar" as const,
    stack: "requested",
    barMaxWidth: 40,
    data: users.map((user) => user[`${of}_${part}`]),
  });
  const option = (palette: Palette): EChartsOption => ({
    // ECharts escapes the names in a tooltip that it lays out itself.
    tooltip: { trigger: "axis", valueFormatter: (value) => number(Number(value)) },
    xAxis: {
      ...axis(palette),
      type: "category",
      data: users.map((user) => user.name),
      axisLabel: {
        color: palette.muted,
        interval: 0,
        rotate: users.length > 6 ? 45 : 0,
        width: 70,
        overflow: "truncate",
      },
    },
    yAxis: { ...axis(palette), type: "value", splitNumber: 4 },
    series: [
      { ...bars("used"), name: "Used", color: palette.accent },
      { ...bars("wasted"), name: "Wasted", color: palette.warn },
    ],
  });
  return <Chart title={title} option={option} />;
}
