#include <algorithm>

#include "test/support/catch.hpp"
#include "tools/shunt_rails/report.hpp"

namespace shunt::rails {
namespace {

Inventory usual_host(int number) {
    Inventory inventory;
    inventory.set("", "kernel", "6.1");
    inventory.set("x:card", "MTU", "1500");
    inventory.set("x:card", "IPv4 address", std::to_string(number));
    inventory.set("x:card", "MTU", "9000");
    inventory.set("x:one", "skipped", "no\nlink");
    inventory.set("x:two", "skipped", "no\nlink");
    return Inventory::decode(inventory.encode());
}

TEST_CASE("a report gives the usual host once, and the others by their differences", "[rails]") {
    Report report;
    for (int number = 0; number < 1000; ++number) {
        Inventory inventory = usual_host(number);
        if (number == 0 || number == 7) inventory.set("x:card", "MTU", "1500");
        if (number == 500) {
            inventory = {};
            inventory.set("", "kernel", "5.4");
            inventory.set("x:card", "MTU", "9000");
        }
        report.add("n" + std::to_string(number), inventory);
    }
    CHECK(report.text() ==
          "Hosts n1, n2, n3, n4, n5, n6, n8, n9 and 989 more, which are alike (the addresses are those of n1):\n"
          "  kernel: 6.1\n"
          "  x:card  MTU: 9000; IPv4 address: 1\n"
          "  x:one, x:two  skipped: no link\n"
          "\nHosts n0, n7, like n1 except for:\n"
          "  x:card  MTU: 1500\n"
          "\nHost n500, like n1 except for:\n"
          "  kernel: 5.4\n"
          "  x:card  IPv4 address: -\n"
          "  x:one, x:two  present: no\n");
}

TEST_CASE("a report stays short when no two hosts are alike", "[rails]") {
    Report report;
    for (int number = 0; number < 200; ++number) {
        Inventory inventory = usual_host(number);
        inventory.set("x:card", "serial number", std::to_string(number));
        report.add("n" + std::to_string(number), inventory);
    }
    const std::string text = report.text();
    CHECK(std::ranges::count(text, '\n') < 60);
    CHECK(text.find("n23 and 176 more: different again") != std::string::npos);
}

} // namespace
} // namespace shunt::rails
