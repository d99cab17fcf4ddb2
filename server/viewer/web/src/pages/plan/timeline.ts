import type { CustomSeriesOption, EChartsOption } from "echarts";
import type { Bar, BarKind, Plan } from "../../api/schema";
import { axis, timeAxis, tooltip, type Palette } from "../../charts/look";
import { count, few, time } from "../../format";
import { HOUR } from "../../ui/periods";

export const KINDS: Record<BarKind, string> = { running: "Running", planned: "Planned", reservation: "Reservation" };

export const ROW_PX = 22;

/** The occurrences of a standing reservation share a row. */
export const rowsOf = (bars: Bar[]) => [...new Set(bars.map(rowName))];

const rowName = (bar: Bar) => `${bar.id} ${bar.name}`;

/** Seconds until the last row's first bar ends. Later occurrences of a reservation would dwarf the jobs. */
function fit({ bars, time: now }: Plan) {
  const firsts = bars.filter((bar, index) => bars.findIndex((other) => other.id === bar.id) === index);
  return 1.05 * Math.max(HOUR / 6, ...firsts.map((bar) => (bar.end ?? bar.start) - now));
}

function describe(bar: Bar) {
  return tooltip(
    rowName(bar),
    `${KINDS[bar.kind]} · ${bar.user} · ${count(bar.cpus, "CPU")}`,
    `${time(bar.start)} to ${bar.end ? time(bar.end) : "no set end"}`,
    few(bar.nodes, 4),
  );
}

/** `seconds` is how far ahead to show; 0 fits the bars. */
export function timeline(plan: Plan, seconds: number, palette: Palette): EChartsOption {
  const { bars, time: now } = plan;
  const rows = rowsOf(bars);
  const ahead = seconds || fit(plan);
  const earliest = Math.min(now, ...bars.map((bar) => bar.start));
  const [from, to] = [Math.max(earliest - ahead / 50, now - ahead / 2), now + ahead];
  const styles = {
    running: { fill: palette.accent },
    planned: { fill: palette.pale, stroke: palette.accent, lineDash: [4, 3] },
    reservation: { fill: palette.warn },
  };

  function series(kind: BarKind): CustomSeriesOption {
    const own = bars.filter((bar) => bar.kind === kind);
    return {
      type: "custom",
      name: KINDS[kind],
      color: styles[kind].fill,
      clip: true,
      encode: { x: [0, 1], y: 2 },
      data: own.map((bar) => [bar.start * 1000, (bar.end ?? to) * 1000, rows.indexOf(rowName(bar))]),
      tooltip: { formatter: ({ dataIndex }) => describe(own[dataIndex]!) },
      renderItem(_, api) {
        const [x = 0, y = 0] = api.coord([api.value(0), api.value(2)]);
        const [end = 0] = api.coord([api.value(1), api.value(2)]);
        const height = ROW_PX - 8;
        const shape = { x, y: y - height / 2, width: Math.max(3, end - x), height, r: 3 };
        return { type: "rect", shape, style: styles[kind] };
      },
    };
  }

  const nowLine = {
    silent: true,
    symbol: "none",
    lineStyle: { color: palette.text, type: "solid" as const },
    label: { formatter: "Now", color: palette.text, position: "start" as const },
    data: [{ xAxis: now * 1000 }],
  };
  return {
    grid: { top: 48 },
    xAxis: {
      ...timeAxis(palette),
      min: from * 1000,
      max: to * 1000,
      splitLine: { ...axis(palette).splitLine, show: true },
    },
    yAxis: {
      ...axis(palette),
      type: "category",
      inverse: true,
      data: rows,
      axisLabel: { color: palette.muted, interval: 0, width: Math.min(170, innerWidth / 4), overflow: "truncate" },
    },
    series: [...(Object.keys(KINDS) as BarKind[]).map(series), { type: "line", markLine: nowLine }],
  };
}
