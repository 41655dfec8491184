<?xml version="1.0" encoding="UTF-8"?>
<phpunit bootstrap="tests/bootstrap.php" cacheDirectory="build/phpunit" colors="true"
         failOnRisky="true" failOnWarning="true" failOnNotice="true" failOnDeprecation="true"
         displayDetailsOnSkippedTests="true" displayDetailsOnTestsThatTriggerWarnings="true"
         displayDetailsOnTestsThatTriggerNotices="true" displayDetailsOnTestsThatTriggerDeprecations="true">
    <testsuites>
        <testsuite name="product">
            <directory>tests/php</directory>
            <exclude>tests/php/DocsCoverageTest.php</exclude>
        </testsuite>
        <!-- Last, because it looks at what the others ran. -->
        <testsuite name="docs">
            <file>tests/php/DocsCoverageTest.php</file>
        </testsuite>
    </testsuites>
    <groups>
        <exclude>
            <group>slow</group>
        </exclude>
    </groups>
    <source ignoreIndirectDeprecations="true">
        <include>
            <directory>php</directory>
        </include>
    </source>
</phpunit>
