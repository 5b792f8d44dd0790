#include "mpi/core/report/table.hpp"

#include <algorithm>
#include <vector>

#include "framework/util/text.hpp"

namespace shunt::mpi {
namespace {

using Row = std::vector<std::string>;

// The first column is aligned to the left, and the others to the right. The first row is the longest.
std::string aligned(const std::vector<Row>& rows) {
    std::vector<int> widths(rows.front().size());
    for (const Row& row : rows)
        for (std::size_t column = 0; column < row.size(); ++column)
            widths[column] = std::max(widths[column], static_cast<int>(row[column].size()));
    std::string text;
    for (const Row& row : rows) {
        text += format("\n  %-*s", widths[0], row[0].c_str());
        for (std::size_t column = 1; column < row.size(); ++column)
            text += format("  %*s", widths[column], row[column].c_str());
    }
    return text;
}

std::string seconds(double time) {
    return format("%.3f", time);
}

std::string percentage(double part, double whole) {
    return format("%.1f%%", whole > 0 ? 100 * part / whole : 0);
}

std::string size_text(std::uint64_t bytes) {
    constexpr const char* units[] = {"B", "KiB", "MiB", "GiB"};
    int unit = 0;
    for (; bytes >= 1024; bytes /= 1024) ++unit;
    return std::to_string(bytes) + " " + units[unit];
}

Row time_row(const Summary& summary, Row row, const Spread& time) {
    const int ranks = summary.elapsed.ranks;
    row.insert(row.end(),
               {percentage(time.sum, summary.elapsed.sum), seconds(time.sum / ranks),
                seconds(time.ranks < ranks ? 0 : time.least), seconds(time.most), std::to_string(time.rank_with_most)});
    return row;
}

std::string times(const Summary& summary, int most_functions) {
    std::vector<std::pair<std::string, Summary::Function>> functions(summary.functions.begin(),
                                                                     summary.functions.end());
    std::ranges::stable_sort(functions, std::greater{}, [](const auto& each) { return each.second.time.sum; });
    std::vector<Row> rows{{"Call", "Calls", "Bytes", "Share", "Mean s", "Least s", "Most s", "In rank"}};
    Summary::Function all, others;
    for (int place = 0; const auto& [name, function] : functions) {
        all.calls += function.calls;
        all.bytes += function.bytes;
        if (place++ < most_functions) {
            rows.push_back(time_row(
                summary, {name, std::to_string(function.calls), function.bytes ? std::to_string(function.bytes) : "-"},
                function.time));
        } else {
            others.calls += function.calls;
            others.bytes += function.bytes;
            others.time.sum += function.time.sum;
        }
    }
    if (others.calls != 0) {
        rows.push_back({format("%zu more", functions.size() - most_functions), std::to_string(others.calls),
                        std::to_string(others.bytes), percentage(others.time.sum, summary.elapsed.sum),
                        seconds(others.time.sum / summary.elapsed.ranks)});
    }
    rows.push_back(time_row(summary, {"In MPI", std::to_string(all.calls), std::to_string(all.bytes)}, summary.inside));
    rows.push_back(time_row(summary, {"Outside MPI", "", ""}, summary.outside));
    return aligned(rows);
}

std::string imbalance(const Spread& outside) {
    if (outside.ranks == 1) return "";
    const double mean = outside.sum / outside.ranks;
    const double excess = std::max(outside.most - mean, 0.0);
    return format("\n  Imbalance: rank %d spent %s s (%s) more outside MPI than the mean", outside.rank_with_most,
                  seconds(excess).c_str(), percentage(excess, mean).c_str());
}

std::string sizes(const Summary::Sizes& counts) {
    std::vector<Row> rows{{"Size", "Sends", "Collectives", "One-sided", "File"}};
    for (int size = 0; size < size_classes; ++size) {
        if (std::ranges::max(counts[size]) == 0) continue;
        Row& row = rows.emplace_back();
        row.push_back(size == 0                  ? "0 B"
                      : size == size_classes - 1 ? "over " + size_text(largest_size_in(size - 1))
                                                 : "up to " + size_text(largest_size_in(size)));
        for (const std::uint64_t count : counts[size]) row.push_back(count ? std::to_string(count) : "-");
    }
    return rows.size() == 1 ? "" : "\n" + aligned(rows);
}

std::string transports(const std::map<std::string, Summary::Transport>& all) {
    std::vector<Row> rows{{"Transport", "Bytes sent", "Lanes lost"}};
    for (const auto& [name, transport] : all) {
        if (transport.bytes_sent != 0 || transport.lanes_lost != 0)
            rows.push_back({name, std::to_string(transport.bytes_sent), std::to_string(transport.lanes_lost)});
    }
    return rows.size() == 1 ? "" : "\n" + aligned(rows);
}

} // namespace

std::string table_of(const Summary& summary, const std::string& program, int job_size, int most_functions) {
    const int ranks = summary.elapsed.ranks;
    const std::string part = ranks == job_size ? "" : format("%d of ", ranks);
    return format("MPI report of %s: %s%d rank%s, %s s", program.c_str(), part.c_str(), job_size,
                  job_size == 1 ? "" : "s", seconds(summary.elapsed.most).c_str()) +
           times(summary, most_functions) + imbalance(summary.outside) + sizes(summary.sizes) +
           transports(summary.transports);
}

} // namespace shunt::mpi
